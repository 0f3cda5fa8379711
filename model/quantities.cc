#include "model/quantities.h"

#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "protocol/cpu_units.h"

namespace berth {
namespace {

constexpr int32_t kMibPerGb = 1024;
constexpr int32_t kMaxGpuDevices = 64;
constexpr int32_t kMaxPort = 65535;

// With 15 digits, a numerator times any scale in this file stays within 63 bits.
constexpr size_t kMaxDigits = 15;

// An unsigned decimal number, held exactly.
struct Decimal {
  int64_t numerator = 0;
  int64_t denominator = 1;
};

std::optional<Decimal> ParseDecimal(absl::string_view text) {
  Decimal number;
  size_t digits = 0;
  bool after_point = false;
  for (const char character : text) {
    if (character == '.' && !std::exchange(after_point, true)) continue;
    if (!absl::ascii_isdigit(character) || ++digits > kMaxDigits) return std::nullopt;
    number.numerator = number.numerator * 10 + (character - '0');
    if (after_point) number.denominator *= 10;
  }
  if (digits == 0) return std::nullopt;
  return number;
}

// Parses a whole number, or any decimal followed by `unit`. The result is rounded to a whole
// number.
std::optional<int32_t> ParseAmount(absl::string_view text, absl::string_view unit,
                                   int32_t per_unit) {
  text = absl::StripAsciiWhitespace(text);
  const bool has_unit = absl::EndsWithIgnoreCase(text, unit);
  if (has_unit) text.remove_suffix(unit.size());
  const std::optional<Decimal> number = ParseDecimal(absl::StripTrailingAsciiWhitespace(text));
  if (!number) return std::nullopt;
  if (!has_unit && number->numerator % number->denominator != 0) return std::nullopt;
  const int64_t scaled = number->numerator * (has_unit ? per_unit : 1);
  const int64_t amount = (scaled + number->denominator / 2) / number->denominator;
  if (amount < 1 || amount > std::numeric_limits<int32_t>::max()) return std::nullopt;
  return static_cast<int32_t>(amount);
}

std::optional<int32_t> ParsePort(absl::string_view text) {
  if (absl::StrContains(text, '.')) return std::nullopt;
  const std::optional<Decimal> number = ParseDecimal(text);
  if (!number || number->numerator < 1 || number->numerator > kMaxPort) return std::nullopt;
  return static_cast<int32_t>(number->numerator);
}

}  // namespace

std::optional<int32_t> ParseCpuUnits(absl::string_view text) {
  return ParseAmount(text, "vcpu", kCpuUnitsPerVcpu);
}

std::optional<int32_t> ParseMemoryMib(absl::string_view text) {
  return ParseAmount(text, "gb", kMibPerGb);
}

std::optional<GpuRequest> ParseGpuRequest(absl::string_view text) {
  if (text == "ALL") return GpuRequest{.all = true};
  const std::optional<Decimal> number = ParseDecimal(text);
  if (!number || number->numerator * kWholeGpu % number->denominator != 0) return std::nullopt;
  const int64_t milli = number->numerator * kWholeGpu / number->denominator;
  if (milli == 0 || milli > int64_t{kMaxGpuDevices} * kWholeGpu) return std::nullopt;
  if (milli < kWholeGpu) return GpuRequest{.share_milli = static_cast<int32_t>(milli)};
  if (milli % kWholeGpu != 0) return std::nullopt;
  return GpuRequest{.devices = static_cast<int32_t>(milli / kWholeGpu)};
}

std::optional<PortRange> ParsePortRange(absl::string_view text) {
  const size_t dash = text.find('-');
  if (dash == absl::string_view::npos) return std::nullopt;
  const std::optional<int32_t> first = ParsePort(text.substr(0, dash));
  const std::optional<int32_t> last = ParsePort(text.substr(dash + 1));
  if (!first || !last || *first >= *last) return std::nullopt;
  return PortRange{.first = *first, .last = *last};
}

}  // namespace berth
