#include "tests/sim/client.h"

#include "base/check.h"
#include "tests/sim/server.h"

namespace berth::sim {
namespace {

// Every request has the same latency, so none overtakes another.
constexpr absl::Duration kLatency = absl::Milliseconds(1);
constexpr absl::Duration kPatience = absl::Seconds(3);
constexpr size_t kLossOdds = 5;

}  // namespace

struct Client::Pending {
  Errand errand;
  const Method* method = nullptr;
  MessagePtr request;
  bool answered = false;
};

void Client::Send(Errand errand) {
  if (!busy_.insert(errand.subject).second) return;
  stage_.Note("client", errand.method, " {", errand.request, "}");
  facts_.erase(errand.subject);
  const Method* method = FindMethod(errand.method);
  BERTH_CHECK(method != nullptr);
  MessagePtr request(method->request_prototype->New());
  ParseYaml(errand.request, *request);
  Attempt(std::make_shared<Pending>(Pending{std::move(errand), method, std::move(request)}));
}

void Client::Attempt(const std::shared_ptr<Pending>& pending) {
  stage_.After(kPatience, [this, pending] {
    if (pending->answered) return;
    stage_.See(Sight::kCallRetried);
    Attempt(pending);
  });
  if (stage_.Strikes(Fault::kRequestLost, pending->errand.subject, kLossOdds)) return;
  stage_.After(kLatency, [this, pending] {
    if (stage_.options.sabotage.request) stage_.options.sabotage.request(*pending->request);
    Deliver(pending, server_.AnyLife());
  });
}

void Client::Deliver(const std::shared_ptr<Pending>& pending, int life) {
  const bool deposed = life != server_.life();
  if (deposed) stage_.See(Sight::kDeposedLeaderAsked);
  const Reply reply = [this, pending, deposed](const absl::StatusOr<MessagePtr>& answer) {
    const Errand& errand = pending->errand;
    if (deposed) {
      stage_.Breach(Promise::kDurability, "a deposed leader answered ", errand.method, " of ",
                    errand.subject, ", which came when it already had a successor");
    }
    if (!stage_.Strikes(Fault::kReplyLost, errand.subject, kLossOdds)) OnAnswer(*pending, answer);
  };
  server_.Post(life, [pending, reply](Engine& engine) {
    engine.Submit(*pending->method, Wire::kGrpc, *pending->request, reply);
  });
}

void Client::OnAnswer(Pending& pending, const absl::StatusOr<MessagePtr>& answer) {
  const Errand& errand = pending.errand;
  const std::string result = answer.ok() && errand.result_of ? errand.result_of(**answer) : "";
  stage_.Note("client", errand.method, " of ", errand.subject, " -> ",
              answer.ok() ? "ok " : answer.status().message(), result);
  if (answer.ok() && errand.result_of) {
    const auto [first, is_new] = results_.try_emplace(errand.subject, result);
    if (!is_new) stage_.See(Sight::kTokenAnsweredTwice);
    if (first->second != result) {
      stage_.Breach(Promise::kDurability, "the token of ", errand.subject, " gave ", first->second,
                    ", and then ", result);
    }
  }
  if (std::exchange(pending.answered, true)) return;
  busy_.erase(errand.subject);
  if (!answer.ok() || !errand.on_success) return;
  if (Fact fact = errand.on_success(**answer)) {
    facts_[errand.subject] = {absl::StrCat(errand.method, " {", errand.request, "}"),
                              std::move(fact)};
  }
}

void Client::CheckFacts(Call& call) {
  for (const auto& [subject, promised] : facts_) {
    if (promised.holds(call)) continue;
    stage_.Breach(Promise::kDurability, "the store does not bear out the answer to ",
                  promised.what);
  }
}

void Read(Call& call, absl::string_view method, const google::protobuf::Message& request,
          google::protobuf::Message& response) {
  FindMethod(method)->handle(call, request, [&](const absl::StatusOr<MessagePtr>& answer) {
    BERTH_CHECK(answer.ok());
    response.GetReflection()->Swap(&response, answer->get());
  });
}

}  // namespace berth::sim
