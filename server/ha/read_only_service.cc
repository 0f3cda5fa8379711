#include "server/ha/read_only_service.h"

#include <atomic>
#include <optional>
#include <utility>
#include <variant>

#include "base/status.h"
#include "server/ha/etcd_client.h"
#include "server/ha/local_leader.h"

namespace berth {
namespace {

// Drops what the engine writes, which is only what any start does, such as to begin an epoch.
class FrozenStore final : public Store {
 public:
  explicit FrozenStore(const Replica& replica) : replica_(replica) {}

  absl::Status WriteSynced(std::span<const Batch> /*batches*/,
                           uint64_t /*last_sequence*/) override {
    const absl::StatusOr<LogState> now = replica_.log().ReadState();
    const bool is_current =
        now.ok() && now->leader.empty() && now->head.index() == opening_sequence();
    return is_current ? absl::OkStatus() : absl::AbortedError("its copy may be out of date");
  }
  bool shared() const override { return true; }
  uint64_t opening_sequence() const override { return replica_.position().index(); }
  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const override {
    return replica_.store().Get(key);
  }
  absl::Status Scan(absl::string_view from, Direction direction, RowVisitor visit) const override {
    return replica_.store().Scan(from, direction, visit);
  }
  const StoreReader& cached() const override { return replica_.store().cached(); }

 private:
  const Replica& replica_;
};

// The other streams need an agent, or would carry events that will never be in the log.
bool OnlyReadsTheStore(const StreamMethod& method) {
  return method.descriptor->name() == "WatchEndpoints" ||
         method.descriptor->name() == "StreamBackup";
}

class ReplicaReader final : public ReadOnlyService {
 public:
  explicit ReplicaReader(const Replica& replica) : store_(replica) {}

  absl::Status Open(ServerContext& context, const MembershipView& view) {
    const auto on_failure = [is_current = is_current_](const absl::Status&) {
      *is_current = false;
    };
    ASSIGN_OR_RETURN(
        term_, Term::Start(context,
                           {.store = store_,
                            .on_failure = on_failure,
                            .check_room = [] { return absl::ResourceExhaustedError(kEtcdIsFull); },
                            .is_frozen = true}));
    RETURN_IF_ERROR(context.access->CheckCredentialsRequired());
    server_.emplace(
        term_, [is_current = is_current_] { return is_current->load(); },
        context.access->authenticator(), view);
    return absl::OkStatus();
  }

  bool open() const override { return server_->open(); }

  void Dispatch(RoutedRequest routed) override {
    const StreamEvent* event = std::get_if<StreamEvent>(&routed);
    if (event == nullptr || OnlyReadsTheStore(*event->method))
      return server_->Dispatch(std::move(routed));
    Refuse(std::move(routed), NoLeader(kEtcdIsFull));
  }

  void Close() override {
    server_->Close();
    term_->Stop();
  }

 private:
  FrozenStore store_;
  const std::shared_ptr<std::atomic<bool>> is_current_ = std::make_shared<std::atomic<bool>>(true);
  std::shared_ptr<Term> term_;
  std::optional<LocalLeader> server_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<ReadOnlyService>> ReadOnlyService::Start(
    ServerContext& context, const Replica& replica, const MembershipView& view) {
  auto reader = std::make_shared<ReplicaReader>(replica);
  RETURN_IF_ERROR(reader->Open(context, view));
  return reader;
}

}  // namespace berth
