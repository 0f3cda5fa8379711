#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "agent/doctor/checks.h"
#include "agent/registration/hello.h"
#include "agent/registration/host_description.h"
#include "agent/transport/event_loop.h"
#include "agent/transport/server_trust.h"
#include "base/crypto.h"
#include "base/text.h"
#include "protocol/join_token.h"

namespace berth::agent {
namespace {

using absl::StrCat;

constexpr absl::Duration kProbeTimeout = absl::Seconds(10);
// A clock that is off by more than kNoticeableSkew makes logs and timelines misleading.
// kHarmfulSkew is well below the skew at which certificates, tokens and AWS signatures are refused.
constexpr absl::Duration kNoticeableSkew = absl::Seconds(2);
constexpr absl::Duration kHarmfulSkew = absl::Minutes(1);

// Sends one probe to a server and waits for the answer, over the transport that the agent uses.
class Probe final : private Link::Observer {
 public:
  Probe(const std::string& server, const ChannelSecurity& security)
      : loop_(EventLoop::Create({server}, security, 1)) {}

  absl::StatusOr<v1::ProbeAnswer> Ask(v1::Hello hello, const std::stop_token& stop) && {
    v1::AgentMessage message;
    *message.mutable_probe() = std::move(hello);
    const std::unique_ptr<Link> link = loop_->NewLink();
    link->Open(*this);
    link->Send(message);
    Timer timeout(*loop_);
    timeout.Set(kProbeTimeout, [this] { loop_->Quit(); });
    loop_->Run(stop);
    if (answer_) return *std::move(answer_);
    return absl::DeadlineExceededError("there was no answer within " +
                                       ShortDuration(kProbeTimeout));
  }

 private:
  void OnMessage(v1::ServerMessage& message) override {
    if (message.has_probe_answer()) End(message.probe_answer());
  }
  void OnClosed(const absl::Status& why) override { End(why); }
  void End(absl::StatusOr<v1::ProbeAnswer> answer) {
    if (!answer_) answer_.emplace(std::move(answer));
    loop_->Quit();
  }

  const std::unique_ptr<EventLoop> loop_;
  std::optional<absl::StatusOr<v1::ProbeAnswer>> answer_;
};

v1::Hello HelloFor(HostOptions options, const v1::SavedInstance& instance) {
  // Clear the options that CheckSize validates, so that they do not fail this check too.
  options.reserved_cpu = options.reserved_memory_mib = 0;
  options.advertise_address.clear();
  v1::Hello hello = DescribeHost(options, 0, {}).value_or(v1::Hello());
  hello.set_instance_id(instance.instance_id().empty() ? NewInstanceId() : instance.instance_id());
  hello.set_host_key(instance.host_key().empty() ? RandomBytes(kHostKeyBytes)
                                                 : instance.host_key());
  hello.set_credential(instance.credential());
  return hello;
}

Finding Unreachable(const std::string& server, const absl::Status& why, bool has_tls) {
  const bool is_silent = absl::IsDeadlineExceeded(why);
  const bool may_be_tls = has_tls && !is_silent && !absl::StrContains(why.message(), "refused");
  Finding finding = FindingOf(
      why, Finding::kFailed,
      may_be_tls
          ? "check that the server has TLS, that its certificate bears the name in --server and "
            "is from the CA that this host trusts, and that this host's date is right"
          : "start the server, give its gRPC port as --server, and let this host "
            "through any firewall");
  finding.detail = StrCat(server, ": ", finding.detail);
  return finding;
}

Finding CheckAdmission(const JoinOptions& join, const v1::SavedInstance& instance, bool has_tls,
                       const v1::ProbeAnswer& answer) {
  if (answer.has_dismissal()) {
    const bool is_over = answer.dismissal().reason() == v1::Dismissal::REASON_DEREGISTERED;
    return FindingOf(
        absl::UnknownError(answer.dismissal().message()), Finding::kFailed,
        is_over ? "start the agent again" : "give the agent a new token from `berth token create`");
  }
  const std::string cluster = StrCat("cluster ", join.cluster, " accepts this host");
  if (!instance.credential().empty()) return Passed(cluster + "'s credential");
  return Passed(has_tls && !join.join_token.empty() ? cluster + "'s join token" : cluster);
}

LinkFindings WithoutServer(Finding why) {
  return {.server = std::move(why), .admission = Skipped("it needs the server")};
}

LinkFindings AskServer(const std::string& server, const ChannelSecurity& security,
                       const HostOptions& options, const v1::SavedInstance& instance,
                       const std::stop_token& stop) {
  const absl::Time asked_at = absl::Now();
  const absl::StatusOr<v1::ProbeAnswer> answer =
      Probe(server, security).Ask(HelloFor(options, instance), stop);
  if (!answer.ok()) return WithoutServer(Unreachable(server, answer.status(), security.tls));
  return {.server = Passed(StrCat(server, " runs version ", answer->server_version(),
                                  security.tls ? ", with TLS" : ", without TLS")),
          .admission = CheckAdmission(options.join, instance, security.tls, *answer),
          .clock = ClockReading{asked_at, absl::FromUnixMicros(answer->now()), absl::Now()}};
}

}  // namespace

// Every server is asked, since one that this host cannot reach is of no use in a failover.
LinkFindings CheckLink(const HostOptions& options, const v1::SavedInstance& instance,
                       const std::stop_token& stop) {
  const absl::StatusOr<ChannelSecurity> security =
      SecurityFor(options.join, options.state_dir, stop, /*retry=*/false);
  if (!security.ok()) {
    return WithoutServer(FindingOf(security.status(), Finding::kFailed,
                                   "start the server, and give its gRPC port as --server"));
  }
  std::optional<LinkFindings> reached;
  std::optional<Finding> missed;
  std::vector<std::string> details;
  for (const std::string& server : options.join.servers) {
    LinkFindings findings = AskServer(server, *security, options, instance, stop);
    details.push_back(findings.server.detail);
    if (findings.clock) {
      reached = std::move(findings);
    } else {
      missed = std::move(findings.server);
    }
  }
  LinkFindings findings = reached ? *reached : WithoutServer(*missed);
  if (reached && missed) findings.server = {.verdict = Finding::kWarning, .remedy = missed->remedy};
  findings.server.detail = absl::StrJoin(details, "; ");
  return findings;
}

// The server read its clock at some moment between the host's two readings.
Finding CheckClock(const ClockReading& reading) {
  const absl::Duration ahead = reading.asked_at - reading.server_time;
  const absl::Duration behind = reading.server_time - reading.answered_at;
  const absl::Duration skew = std::max(ahead, behind);
  if (skew <= kNoticeableSkew) {
    return Passed(StrCat("within ", ShortDuration(kNoticeableSkew), " of the server's"));
  }
  return {.verdict = skew > kHarmfulSkew ? Finding::kFailed : Finding::kWarning,
          .detail = StrCat(ShortDuration(skew), ahead > behind ? " ahead of" : " behind",
                           " the server's"),
          .remedy =
              "run chrony or systemd-timesyncd on this host and on the server (`timedatectl "
              "set-ntp true`)"};
}

}  // namespace berth::agent
