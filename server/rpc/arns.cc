#include "server/rpc/arns.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace berth {

std::optional<ArnParts> SplitArn(absl::string_view text) {
  if (!absl::StartsWith(text, "arn:")) return std::nullopt;
  const std::vector<absl::string_view> fields = absl::StrSplit(text, absl::MaxSplits(':', 5));
  if (fields.size() != 6 || fields[2] != "ecs") return std::nullopt;
  const std::vector<absl::string_view> path = absl::StrSplit(fields[5], absl::MaxSplits('/', 2));
  if (path.size() < 2) return std::nullopt;
  return ArnParts{path.front(), path.size() == 3 ? path[1] : "", path.back()};
}

absl::string_view NameIn(absl::string_view text, absl::string_view kind) {
  const std::optional<ArnParts> arn = SplitArn(text);
  return arn && arn->kind == kind ? arn->name : text;
}

}  // namespace berth
