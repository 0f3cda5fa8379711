#pragma once

#include <span>
#include <string_view>

namespace berth {

struct Asset {
  std::string_view path;  // Under server/wires/console/web.
  std::string_view bytes;
};

// The console's page, styles and scripts. The build defines this, with cmake/Embed.cmake.
std::span<const Asset> ConsoleAssets();

}  // namespace berth
