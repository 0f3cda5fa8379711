#include <grpcpp/alarm.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <list>
#include <random>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/core/timer_queue.h"
#include "agent/transport/event_loop.h"
#include "base/log.h"
#include "base/mutex.h"
#include "protocol/server_list.h"

// The loop waits on a gRPC completion queue, so a message reaches the agent without changing
// threads.
namespace berth::agent {
namespace {

constexpr char kConnectMethod[] = "/berth.agent.v1.AgentLink/Connect";
constexpr int kMaxMessageBytes = 256 << 20;
// Each timer causes a few completions, so completions get the larger budget. Otherwise a loop that
// had fallen behind would send heartbeats without reading their answers, and conclude that the
// server had gone.
constexpr int kMaxTimersPerIteration = 256;
constexpr int kMaxCompletionsPerIteration = 1024;
constexpr absl::Duration kMaxWait = absl::Minutes(1);
constexpr absl::Duration kMaxWaitOnOneOfMany = absl::Milliseconds(2);
// A channel is not replaced sooner than this, so that the many streams of a broken connection do
// not each replace it.
constexpr absl::Duration kMinChannelAge = absl::Milliseconds(250);

using Stub = grpc::TemplatedGenericStub<grpc::ByteBuffer, v1::ServerMessage>;

absl::Duration Uptime() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

// What a tag of the completion queue points to.
using Completion = std::function<void(bool ok)>;

// Returns whether a completion came in time.
bool HandleOne(grpc::CompletionQueue& queue, absl::Duration timeout) {
  const gpr_timespec deadline =
      timeout <= absl::ZeroDuration()
          ? gpr_inf_past(GPR_CLOCK_MONOTONIC)
          : gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                         gpr_time_from_nanos(absl::ToInt64Nanoseconds(timeout), GPR_TIMESPAN));
  void* tag = nullptr;
  bool ok = false;
  if (queue.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return false;
  // A copy, because a completion can delete its owner.
  const Completion completion = *static_cast<Completion*>(tag);
  completion(ok);
  return true;
}

// A TCP connection that streams share. After a failure it is replaced by a connection to the next
// server. It is never reused, because gRPC would back off for up to two minutes, and would not
// notice a peer that has silently gone.
class Connection {
 public:
  // Hosts start at random, so that the loss of one server cuts off only its share of them.
  Connection(std::vector<std::string> servers, ChannelSecurity security)
      : ring_(std::move(servers), std::random_device()()), security_(std::move(security)) {}
  ~Connection() {
    while (live_streams_ > 0) HandleOne(queue_, kMaxWait);
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) continue;
  }

  const ServerRing& ring() const { return ring_; }
  const ChannelSecurity& security() const { return security_; }
  grpc::CompletionQueue& queue() { return queue_; }
  void CountStreams(int change) { live_streams_ += change; }

  std::shared_ptr<grpc::Channel> Get() {
    if (suspect_ &&
        (Uptime() - created_ >= kMinChannelAge || (!has_heard_ && ring_.has_untried()))) {
      ring_.Advance();
      channel_ = nullptr;
    }
    if (channel_ == nullptr) {
      grpc::ChannelArguments arguments;
      arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
      arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
      arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
      arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
      channel_ = ring_.Open(security_, arguments);
      created_ = Uptime();
      suspect_ = has_heard_ = false;
    }
    return channel_;
  }

  void NoteFailure(const std::shared_ptr<grpc::Channel>& channel) {
    if (channel == channel_) suspect_ = true;
  }
  // A message on any stream shows that the connection works, even if another stream has failed.
  void NoteMessage(const std::shared_ptr<grpc::Channel>& channel) {
    if (channel != channel_) return;
    suspect_ = false;
    if (std::exchange(has_heard_, true) || !ring_.has_several()) return;
    ring_.RecordSuccess();
    Log(LogLevel::kInfo, "a server has answered", {{"server", ring_.current()}});
  }

 private:
  ServerRing ring_;
  const ChannelSecurity security_;
  // A queue for each connection, because Debian's gRPC has its debug checks on, and one of those
  // searches all of a queue's pending tags for every completion.
  grpc::CompletionQueue queue_;
  int live_streams_ = 0;
  std::shared_ptr<grpc::Channel> channel_;
  absl::Duration created_;
  bool suspect_ = false;
  bool has_heard_ = false;
};

// One gRPC call. It deletes itself, because it must outlive its link until gRPC has returned all of
// its tags.
class Stream {
 public:
  Stream(Connection& connection, Link::Observer& observer)
      : connection_(connection),
        channel_(connection.Get()),
        server_(connection.ring().current()),
        observer_(&observer),
        call_(Stub(channel_).PrepareCall(&context_, kConnectMethod, &connection.queue())) {
    connection_.CountStreams(1);
    AddBearerToken(connection.security().bearer, context_);
    call_->StartCall(&on_written_);
  }

  void Send(const v1::AgentMessage& message) {
    if (ending_) return;
    grpc::Slice bytes(message.ByteSizeLong());
    message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
    outbox_.emplace_back(&bytes, 1);
    if (!writing_) WriteNext();
  }

  // Cancels the call. The link must not use the stream afterwards.
  void Abandon() {
    observer_ = nullptr;
    if (!finished_) {
      connection_.NoteFailure(channel_);
      context_.TryCancel();
    }
    DeleteIfDone();
  }

 private:
  ~Stream() { connection_.CountStreams(-1); }

  void WriteNext() {
    writing_ = true;
    call_->Write(outbox_.front(), &on_written_);
    outbox_.pop_front();
  }

  // Starting the call counts as its first write.
  void OnWritten(bool ok) {
    writing_ = false;
    // After a failure the reading side still gets what the server said, and then the status.
    if (!std::exchange(reading_, true)) call_->Read(&incoming_, &on_read_);
    ending_ |= !ok;
    if (!ending_ && !outbox_.empty()) WriteNext();
    DeleteIfDone();
  }

  void OnRead(bool ok) {
    if (!ok) {
      ending_ = true;
      return call_->Finish(&status_, &on_finished_);
    }
    connection_.NoteMessage(channel_);
    if (observer_ != nullptr) observer_->OnMessage(incoming_);
    incoming_.Clear();
    call_->Read(&incoming_, &on_read_);
  }

  void OnFinished() {
    finished_ = true;
    const bool has_others = connection_.ring().has_several();
    // An abandoned stream has already noted its failure, and others may have had messages since.
    if (status_.error_code() == grpc::StatusCode::UNAVAILABLE ||
        (has_others && observer_ != nullptr)) {
      connection_.NoteFailure(channel_);
    }
    if (observer_ == nullptr) return DeleteIfDone();
    std::string why =
        status_.error_message().empty() ? "the server hung up" : status_.error_message();
    if (!connection_.security().tls && absl::StrContains(why, "failed to connect") &&
        !absl::StrContains(why, "refused") && !absl::StrContains(why, "timed out")) {
      why += "; if the server has TLS, give the agent a BERTH_JOIN_TOKEN";
    }
    // This may delete the stream.
    observer_->OnClosed(
        absl::UnavailableError(has_others ? absl::StrCat(server_, ": ", why) : why));
  }

  void DeleteIfDone() {
    if (finished_ && !writing_ && observer_ == nullptr) delete this;
  }

  Connection& connection_;
  const std::shared_ptr<grpc::Channel> channel_;
  const std::string& server_;
  Link::Observer* observer_;
  grpc::ClientContext context_;
  const std::unique_ptr<grpc::ClientAsyncReaderWriter<grpc::ByteBuffer, v1::ServerMessage>> call_;
  std::list<grpc::ByteBuffer> outbox_;
  v1::ServerMessage incoming_;
  grpc::Status status_;
  Completion on_written_ = [this](bool ok) { OnWritten(ok); };
  Completion on_read_ = [this](bool ok) { OnRead(ok); };
  Completion on_finished_ = [this](bool) { OnFinished(); };
  bool writing_ = true;
  bool reading_ = false;
  bool ending_ = false;
  bool finished_ = false;
};

class GrpcLink final : public Link {
 public:
  explicit GrpcLink(Connection& connection) : connection_(connection) {}
  ~GrpcLink() override { Close(); }

  void Open(Observer& observer) override {
    Close();
    stream_ = new Stream(connection_, observer);
  }
  void Send(const v1::AgentMessage& message) override { stream_->Send(message); }
  void Close() override {
    if (stream_ != nullptr) std::exchange(stream_, nullptr)->Abandon();
  }

 private:
  Connection& connection_;
  Stream* stream_ = nullptr;
};

class GrpcEventLoop final : public EventLoop {
 public:
  GrpcEventLoop(const std::vector<std::string>& servers, const ChannelSecurity& security,
                int connections) {
    for (int index = 0; index < connections; ++index) connections_.emplace_back(servers, security);
  }

  ~GrpcEventLoop() override {
    quit_ = true;
    connections_.clear();
  }

  absl::Time Now() const override { return absl::Now(); }
  TimerId Schedule(absl::Duration delay, std::function<void()> callback) override {
    return timers_.Add(Uptime() + std::max(delay, absl::ZeroDuration()), std::move(callback));
  }
  void Cancel(TimerId id) override { timers_.Cancel(id); }

  std::unique_ptr<Link> NewLink() override {
    return std::make_unique<GrpcLink>(connections_[links_made_++ % connections_.size()]);
  }

  void Post(std::function<void()> callback) override {
    const MutexLock lock(posted_mutex_);
    if (posted_.empty()) {
      alarm_.Set(&connections_[0].queue(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &on_posted_);
    }
    posted_.push_back(std::move(callback));
  }

  void Run(std::stop_token stop) override {
    const std::stop_callback on_stop(stop, [this] { Post([this] { Quit(); }); });
    while (!quit_) {
      const absl::Duration now = Uptime();
      int timers_run = 0;
      while (!quit_ && timers_run < kMaxTimersPerIteration && timers_.RunOne(now)) ++timers_run;
      if (!quit_) Poll(timers_.NextDue() - now);
    }
  }

  void Quit() override { quit_ = true; }

 private:
  // A wait on one queue does the I/O of all queues, but only that queue can end the wait. So with
  // several connections the wait is kept short.
  void Poll(absl::Duration timeout) {
    const absl::Duration limit = connections_.size() == 1 ? kMaxWait : kMaxWaitOnOneOfMany;
    timeout = is_busy_ ? absl::ZeroDuration() : std::min(timeout, limit);
    is_busy_ = false;
    for (Connection& connection : connections_) {
      int handled = 0;
      while (handled < kMaxCompletionsPerIteration &&
             HandleOne(connection.queue(), std::exchange(timeout, absl::ZeroDuration()))) {
        ++handled;
      }
      is_busy_ |= handled > 0 && connections_.size() > 1;
    }
  }

  void RunPosted() {
    std::vector<std::function<void()>> callbacks;
    {
      const MutexLock lock(posted_mutex_);
      callbacks.swap(posted_);
    }
    for (const auto& callback : callbacks) {
      if (!quit_) callback();
    }
  }

  std::deque<Connection> connections_;
  size_t links_made_ = 0;
  bool is_busy_ = false;  // The last sweep may have filled a queue that it had already passed.
  TimerQueue timers_;
  bool quit_ = false;

  Mutex posted_mutex_;
  std::vector<std::function<void()>> posted_
      ABSL_GUARDED_BY(posted_mutex_);  // The alarm is set while this is not empty.
  grpc::Alarm alarm_ ABSL_GUARDED_BY(posted_mutex_);
  Completion on_posted_ = [this](bool) { RunPosted(); };
};

}  // namespace

std::unique_ptr<EventLoop> EventLoop::Create(const std::vector<std::string>& servers,
                                             const ChannelSecurity& security, int connections) {
  return std::make_unique<GrpcEventLoop>(servers, security, connections);
}

}  // namespace berth::agent
