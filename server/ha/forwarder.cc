#include "server/ha/forwarder.h"

#include <google/protobuf/empty.pb.h>
#include <pthread.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "server/engine/request_queue.h"
#include "server/ha/forwarding_codec.h"
#include "server/wires/grpc/grpc_server.h"

namespace berth {
namespace {

constexpr auto kPingPeriod = std::chrono::milliseconds(250);
// Requests are bundled into messages of up to this size. A larger request is sent alone.
constexpr size_t kMaxBundleBytes = size_t{1} << 20;
// This is the leader's limit on a gRPC message, less room for the id and the framing.
constexpr size_t kMaxForwardedBytes = GrpcServer::kMaxRequestBytes - 64;

// Wraps encoded bytes in a message that keeps them as unknown fields, so that they are passed on
// unchanged.
MessagePtr AsOpaqueMessage(const std::string& encoded) {
  auto message = std::make_unique<google::protobuf::Empty>();
  message->ParseFromString(encoded);
  return message;
}

void AnswerClient(RoutedRequest routed, peer::v1::OpenResponse answer) {
  if (answer.has_ending())
    return Refuse(std::move(routed), forwarding_codec::Decode(answer.ending()));
  std::visit(
      OverloadSet{[&](RoutedCall& call) { call.reply(AsOpaqueMessage(answer.message())); },
                  [&](RoutedHttp& http) {
                    http.respond(forwarding_codec::Decode(std::move(*answer.mutable_http())));
                  },
                  [&](RoutedDns& dns) { dns.reply(answer.message()); }, [](StreamEvent&) {}},
      routed);
}

// Frees the body of a request that has been encoded, and keeps what is needed to answer it.
RoutedRequest WithoutBody(RoutedRequest routed) {
  if (auto* call = std::get_if<RoutedCall>(&routed)) call->request = nullptr;
  if (auto* http = std::get_if<RoutedHttp>(&routed)) std::string().swap(http->request.body);
  return routed;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Forwarder>> Forwarder::Open(const PeerDialInfo& leader,
                                                           absl::Duration timeout,
                                                           const std::stop_token& stop) {
  std::unique_ptr<PeerStream> link = PeerStream::Dial(leader, timeout, stop);
  if (peer::v1::OpenResponse acceptance; link->Read(acceptance))
    return std::make_shared<Forwarder>(std::move(link));
  RETURN_IF_ERROR(link->Finish());
  return absl::UnavailableError(absl::StrCat("the server at ", leader.address, " gave no answer"));
}

Forwarder::Forwarder(std::unique_ptr<PeerStream> link)
    : link_(std::move(link)), reader_(&Forwarder::ReadAnswers, this) {}

void Forwarder::AwaitAnswers(absl::Duration longest) {
  MutexLock lock(mutex_);
  answered_.wait_for(lock, absl::ToChronoMilliseconds(longest),
                     [this]()
                         ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return unanswered_.empty(); });
}

void Forwarder::Close() {
  link_->Cancel();
  if (reader_.joinable()) reader_.join();
}

void Forwarder::Dispatch(RoutedRequest routed) {
  peer::v1::ForwardedRequest encoded = forwarding_codec::Encode(routed);
  const StreamEvent* event = std::get_if<StreamEvent>(&routed);
  const bool is_end = event != nullptr && event->type == StreamEvent::kClosed;
  MutexLock lock(mutex_);
  if (const absl::Status room = CheckRoom(encoded.ByteSizeLong()); !room.ok() && !is_end) {
    if (event != nullptr && !ended_) refused_.insert(event->peer.get());
    lock.Unlock();
    return Refuse(std::move(routed), room);
  }
  if (event == nullptr) {
    encoded.set_id(++last_id_);
    unanswered_.emplace(last_id_, WithoutBody(std::move(routed)));
  } else if (!Track(*event, encoded)) {
    return;
  }
  unsent_bytes_ += encoded.ByteSizeLong();
  unsent_.push_back(std::move(encoded));
  lock.Unlock();
  queued_.notify_one();
}

absl::Status Forwarder::CheckRoom(size_t bytes) const {
  if (ended_) return NoLeader("the link to it has ended");
  if (bytes > kMaxForwardedBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the request takes ", bytes,
                                                   " bytes with its credentials, and the limit is ",
                                                   kMaxForwardedBytes));
  }
  return unsent_bytes_ < kMaxUnsentBytes ? absl::OkStatus() : Overloaded();
}

bool Forwarder::Track(const StreamEvent& event, peer::v1::ForwardedRequest& encoded) {
  if (event.type == StreamEvent::kClosed) refused_.erase(event.peer.get());
  if (refused_.contains(event.peer.get())) return false;
  const auto known = stream_ids_.find(event.peer.get());
  if (known == stream_ids_.end()) {
    if (event.type == StreamEvent::kClosed) return false;
    encoded.set_id(++last_id_);
    stream_ids_.emplace(event.peer.get(), last_id_);
    streams_.emplace(last_id_, Stream{event.peer});
    return true;
  }
  encoded.set_id(known->second);
  encoded.clear_address();
  encoded.clear_authorization();
  encoded.mutable_stream()->clear_method();
  if (event.type == StreamEvent::kDrained)
    encoded.mutable_stream()->set_received(streams_.at(known->second).received);
  if (event.type == StreamEvent::kClosed) {
    streams_.erase(known->second);
    stream_ids_.erase(known);
  }
  return true;
}

void Forwarder::SendRequests(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "berth-relay-out");
  auto next_ping = std::chrono::steady_clock::now();
  while (!stop.stop_requested()) {
    peer::v1::OpenRequest bundle;
    if (const auto now = std::chrono::steady_clock::now(); now >= next_ping) {
      next_ping = now + kPingPeriod;
    } else {
      MutexLock lock(mutex_);
      if (!queued_.wait_until(
              lock, stop, next_ping,
              [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !unsent_.empty(); }))
        continue;
      for (size_t total = 0; !unsent_.empty(); unsent_.pop_front()) {
        const size_t bytes = unsent_.front().ByteSizeLong();
        total += bytes;
        if (total > kMaxBundleBytes && total > bytes) break;
        unsent_bytes_ -= bytes;
        *bundle.add_requests() = std::move(unsent_.front());
      }
    }
    if (!link_->Write(bundle)) return;
  }
}

void Forwarder::ReadAnswers() {
  pthread_setname_np(pthread_self(), "berth-relay-in");
  std::jthread writer(std::bind_front(&Forwarder::SendRequests, this));
  for (peer::v1::OpenResponse answer; link_->Read(answer);) OnAnswer(std::move(answer));

  MutexLock lock(mutex_);
  open_ = false;
  ended_ = true;
  auto unanswered = std::exchange(unanswered_, {});
  answered_.notify_all();
  const absl::Status lost = Unanswered("the link to the leader has ended");
  for (const auto& [id, stream] : std::exchange(streams_, {})) stream.client->Close(lost);
  stream_ids_.clear();
  unsent_.clear();
  lock.Unlock();
  for (auto& [id, routed] : unanswered) Refuse(std::move(routed), lost);
  writer = {};
  Log(LogLevel::kInfo, "the link to the leader has ended", {{"detail", link_->Finish().message()}});
}

void Forwarder::OnAnswer(peer::v1::OpenResponse answer) {
  MutexLock lock(mutex_);
  if (answer.closing()) open_ = false;
  if (auto asked = unanswered_.extract(answer.id())) {
    answered_.notify_all();
    lock.Unlock();
    return AnswerClient(std::move(asked.mapped()), std::move(answer));
  }
  const auto stream = streams_.find(answer.id());
  if (stream == streams_.end()) return;
  if (answer.has_message()) ++stream->second.received;
  const StreamPeerPtr client = stream->second.client;
  lock.Unlock();
  if (answer.has_message()) client->Send(*AsOpaqueMessage(answer.message()));
  if (answer.has_ending()) client->Close(forwarding_codec::Decode(answer.ending()));
  for (int taken = 0; taken < answer.taken(); ++taken) client->OnTaken();
}

}  // namespace berth
