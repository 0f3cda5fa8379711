#include "server/modules/agents/return_gate.h"

#include <algorithm>
#include <utility>

#include "model/job_state.h"

namespace berth::agents {
namespace {

bool HasWorkToPlace(const State& state) {
  return !state.jobs().jobs().empty() ||
         std::ranges::any_of(state.clusters(), [](const auto& entry) {
           return entry.second->totals.provisioning_tasks > 0;
         });
}

}  // namespace

ReturnGate::ReturnGate(Transaction& transaction, const CommitLog& log,
                       joining::HostAuthenticator& host_authenticator, AgentHub& hub)
    : transaction_(transaction),
      state_(transaction.state()),
      host_authenticator_(host_authenticator),
      hub_(hub),
      is_replicated_(log.shared()) {
  transaction.changes().instance.Connect(this, &ReturnGate::OnInstanceChanged);
}

absl::Status ReturnGate::Start() {
  if (!state_.instances().empty()) opens_at_ = transaction_.now() + kLongestWait;
  if (is_replicated_ || !HasWorkToPlace(state_)) return absl::OkStatus();
  for (const auto& [id, instance] : state_.instances()) {
    if (!instance->lost()) awaited_.insert(id);
  }
  return absl::OkStatus();
}

void ReturnGate::Handle(StreamEvent event) {
  if (event.type == StreamEvent::kClosed) hellos_.erase(event.peer.get());
  // An agent sends nothing more until it is welcomed.
  if (hellos_.contains(event.peer.get())) return;
  std::deque<StreamPeerPtr>* line = LineFor(event);
  if (line == nullptr) return hub_.Handle(std::move(event));
  const StreamPeer* peer = line->emplace_back(event.peer).get();
  hellos_.emplace(peer, std::move(event));
}

std::deque<StreamPeerPtr>* ReturnGate::LineFor(const StreamEvent& event) {
  if (event.type != StreamEvent::kMessage || (is_open() && in_own_seat_.empty())) return nullptr;
  const auto& message = static_cast<const agent::v1::AgentMessage&>(*event.message);
  if (!message.has_hello()) return nullptr;
  const agent::v1::Hello& hello = message.hello();
  if (host_authenticator_.Authenticate(*event.caller, hello).refusal) return nullptr;
  // What the host has seen counts at once, however long it then waits.
  hub_.changes().greeting.Emit(hello);
  const InstanceId id = *InstanceId::Parse(hello.instance_id());
  const Instance* instance = state_.FindInstance(id);
  if (instance != nullptr && !instance->seat.empty() && instance->seat != hello.seat()) {
    return &in_other_seat_;
  }
  awaited_.erase(id);
  return awaits_hosts() || !in_own_seat_.empty() ? &in_own_seat_ : nullptr;
}

void ReturnGate::BeforeScheduling() {
  for (int passed = 0; passed < kMaxPassedPerTurn && next_due() <= transaction_.now(); ++passed) {
    PassFirstOf(in_own_seat_.empty() ? in_other_seat_ : in_own_seat_);
  }
}

absl::Time ReturnGate::next_due() const {
  if (!in_own_seat_.empty()) return awaits_hosts() ? opens_at_ : absl::InfinitePast();
  return in_other_seat_.empty() ? absl::InfiniteFuture() : opens_at_;
}

void ReturnGate::PassFirstOf(std::deque<StreamPeerPtr>& line) {
  auto hello = hellos_.extract(line.front().get());
  line.pop_front();
  if (hello) hub_.Handle(std::move(hello.mapped()));
}

void ReturnGate::OnInstanceChanged(const Instance& instance) {
  if (!instance.active) awaited_.erase(instance.id);
}

}  // namespace berth::agents
