#include "agent/runtime/docker/pause_image.h"

#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"

asm(".pushsection .rodata\n"
    "berth_pause_begin: .incbin \"" BERTH_PAUSE_PATH
    "\"\n"
    "berth_pause_end:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char berth_pause_begin[], berth_pause_end[];

namespace berth::agent {
namespace {

constexpr size_t kBlockBytes = 512;

// The ustar header of an executable file that root owns.
std::string TarHeader(absl::string_view name, size_t size_bytes) {
  std::string header(kBlockBytes, '\0');
  const auto put = [&](size_t offset, absl::string_view field) {
    header.replace(offset, field.size(), field.data(), field.size());
  };
  put(0, name);
  put(100, "0000555");
  put(124, absl::StrFormat("%011o", size_bytes));
  put(148, "        ");  // The checksum counts as spaces while it is being summed.
  put(156, "0");
  put(257, "ustar");
  put(263, "00");
  unsigned checksum = 0;
  for (const char byte : header) checksum += static_cast<unsigned char>(byte);
  put(148, absl::StrFormat("%07o", checksum));
  return header;
}

}  // namespace

std::string PauseImageArchive() {
  const std::string program(berth_pause_begin, berth_pause_end);
  std::string archive = TarHeader(absl::string_view(kPauseProgram).substr(1), program.size());
  archive += program;
  // The file is padded to a whole block, and two empty blocks end the archive.
  archive.resize((archive.size() + kBlockBytes - 1) / kBlockBytes * kBlockBytes + 2 * kBlockBytes);
  return archive;
}

}  // namespace berth::agent
