#include "absl/strings/match.h"
#include "base/check.h"
#include "scheduler/placement/query/query.h"

namespace berth {
namespace {

class Host final : public QuerySubject {
  std::optional<absl::string_view> Attribute(absl::string_view name) const override {
    if (name == "absent") return std::nullopt;
    return name == "rack" ? "12" : "g4dn.xlarge";
  }
  std::vector<absl::string_view> TaskGroups() const override { return {"service:web"}; }
  bool AgentConnected() const override { return true; }
  absl::string_view AgentVersion() const override { return "1.2.3"; }
  absl::string_view Ec2InstanceId() const override { return "i-1"; }
  int32_t RunningTasksCount() const override { return 3; }
  absl::Time RegisteredAt() const override { return absl::FromUnixSeconds(1'700'000'000); }
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const absl::StatusOr<Query> query = Query::Parse({data, size});
  if (query.ok()) {
    query->Matches(Host());
  } else {
    BERTH_CHECK(absl::StartsWith(query.status().message(), "column "));
  }
  return 0;
}

}  // namespace berth
