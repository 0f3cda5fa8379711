#include "server/modules/joining/rivals.h"

#include "absl/strings/str_cat.h"

namespace berth::joining {

std::optional<agent::v1::Dismissal> RefusalOfRival(const agent::v1::Hello& hello,
                                                   const Instance& instance,
                                                   const Incumbent& incumbent, absl::Time now) {
  using agent::v1::Dismissal;
  // A seat can be read from a label, so it does not excuse an agent that has lost its key.
  if (hello.seat() == instance.seat && !hello.has_takeover()) return std::nullopt;
  absl::Time contested_at = absl::FromUnixMicros(hello.contested_at());
  // A connection that began since then has to prove itself afresh. It may be a late Hello.
  if (contested_at < incumbent.connected_at || contested_at > now) contested_at = now;

  const std::string holder =
      absl::StrCat("host ", instance.host_id, instance.address.empty() ? "" : " at ",
                   instance.address, " is connected as instance ", instance.id.ToString());
  Dismissal dismissal;
  if (incumbent.last_heard > contested_at + incumbent.silence_limit) {
    dismissal.set_reason(Dismissal::REASON_NOT_ITS_INSTANCE);
    dismissal.set_message(absl::StrCat(holder, " and is alive, so ",
                                       hello.has_takeover()
                                           ? "its containers are not this agent's to adopt"
                                           : "this agent's state folder is a copy of that host's"));
    return dismissal;
  }
  dismissal.set_reason(Dismissal::REASON_WRONG_SERVER);
  dismissal.set_contested_at(absl::ToUnixMicros(contested_at));
  dismissal.set_message(absl::StrCat(
      holder, hello.seat().empty()
                  ? "; if this agent's state folder is a copy of that host's, give it an empty one"
                  : "; waiting to see whether that connection is alive"));
  return dismissal;
}

}  // namespace berth::joining
