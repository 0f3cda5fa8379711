#include "server/ha/forwarding_session.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "server/auth/authenticator.h"
#include "server/ha/forwarding_codec.h"

namespace berth {
namespace {

// The follower is told each time this many messages have been consumed. That is a quarter of what a
// client may have waiting, so the client is seldom blocked.
constexpr int kTakenPerNotice = 64;

// Sends the answers to one request. Any thread may use it.
struct ReturnPath {
  void SendMessage(std::string encoded) const {
    peer::v1::OpenResponse answer;
    answer.set_message(std::move(encoded));
    Send(answer);
  }

  void End(const absl::Status& status) const {
    peer::v1::OpenResponse answer;
    *answer.mutable_ending() = forwarding_codec::Encode(status);
    Send(answer);
  }

  void Respond(HttpResponse response) const {
    peer::v1::OpenResponse answer;
    *answer.mutable_http() = forwarding_codec::Encode(std::move(response));
    Send(answer);
  }

  void Send(peer::v1::OpenResponse& answer) const {
    answer.set_id(id);
    link->Send(answer);
  }

  StreamPeerPtr link;
  uint64_t id;
};

// Returns null if the bytes are not a message of the prototype's type.
MessagePtr ParseAs(const google::protobuf::Message& prototype, const std::string& encoded) {
  MessagePtr message(prototype.New());
  return message->ParseFromString(encoded) ? std::move(message) : nullptr;
}

absl::Status NotUnderstood(absl::string_view what) {
  return absl::UnimplementedError(absl::StrCat("the leader, at version " BERTH_VERSION
                                               ", does not know this ",
                                               what, "; upgrade every server"));
}

}  // namespace

// A follower's client, as the leader sees it.
class ForwardingSession::Client final : public StreamPeer {
 public:
  Client(ReturnPath path, const StreamMethod& method, CallerPtr caller)
      : path_(std::move(path)), method_(method), caller_(std::move(caller)) {}

  void Send(const google::protobuf::Message& message) override {
    ++sent_;
    path_.SendMessage(message.SerializeAsString());
  }

  void Close(const absl::Status& status) override { path_.End(status); }

  void OnTaken() override {
    if (++taken_ % kTakenPerNotice != 0) return;
    peer::v1::OpenResponse answer;
    answer.set_taken(kTakenPerNotice);
    path_.Send(answer);
  }

  // Returns whether the client has newly read everything that was sent to it. That is not so while
  // messages are still on their way to the follower.
  bool NoteDrained(uint64_t received) {
    return received == sent_ && std::exchange(drained_at_, received) != received;
  }

  const StreamMethod& method() const { return method_; }
  const CallerPtr& caller() const { return caller_; }

 private:
  const ReturnPath path_;
  const StreamMethod& method_;
  const CallerPtr caller_;
  std::atomic<uint64_t> sent_ = 0;
  std::atomic<uint64_t> taken_ = 0;
  uint64_t drained_at_ = 0;
};

ForwardingSession::ForwardingSession(const MethodTable& methods, StreamPeerPtr link,
                                     std::shared_ptr<LeaderTarget> target)
    : methods_(methods), link_(std::move(link)), target_(std::move(target)) {
  link_->Send(peer::v1::OpenResponse());
}

ForwardingSession::~ForwardingSession() {
  link_->Close(absl::UnavailableError("it no longer leads, or the relay has been replaced"));
  for (const auto& [id, client] : streams_) {
    target_->Dispatch(
        StreamEvent{&client->method(), StreamEvent::kClosed, client, nullptr, client->caller()});
  }
}

void ForwardingSession::OnRequest(peer::v1::OpenRequest& request) {
  if (request.requests().empty()) {
    if (!target_->open()) return AnnounceClosing();
    return link_->Send(peer::v1::OpenResponse());
  }
  for (peer::v1::ForwardedRequest& forwarded : *request.mutable_requests()) {
    const ReturnPath path{link_, forwarded.id()};
    if (forwarded.has_call()) {
      OnCall(forwarded);
    } else if (forwarded.has_stream()) {
      OnStreamEvent(forwarded);
    } else if (forwarded.has_http()) {
      target_->Dispatch(RoutedHttp{
          forwarding_codec::Decode(std::move(*forwarded.mutable_http()), forwarded.address()),
          std::bind_front(&ReturnPath::Respond, path)});
    } else if (forwarded.has_dns()) {
      target_->Dispatch(
          RoutedDns{forwarded.dns().message(),
                    forwarded.dns().over_tcp() ? DnsTransport::kTcp : DnsTransport::kUdp,
                    std::bind_front(&ReturnPath::SendMessage, path)});
    } else {
      path.End(NotUnderstood("kind of request"));
    }
  }
}

void ForwardingSession::AnnounceClosing() {
  peer::v1::OpenResponse notice;
  notice.set_closing(true);
  link_->Send(notice);
}

void ForwardingSession::OnCall(const peer::v1::ForwardedRequest& forwarded) {
  const ReturnPath path{link_, forwarded.id()};
  const Method* method = methods_.FindMethod(forwarded.call().method());
  MessagePtr request =
      method != nullptr ? ParseAs(*method->request_prototype, forwarded.call().request()) : nullptr;
  if (request == nullptr)
    return path.End(NotUnderstood("call of " + Quote(forwarded.call().method())));
  target_->Dispatch(RoutedCall{method, Unverified(forwarded.authorization(), forwarded.address()),
                               std::move(request),
                               [path](const absl::StatusOr<MessagePtr>& result) {
                                 if (!result.ok()) return path.End(result.status());
                                 path.SendMessage((*result)->SerializeAsString());
                               }});
}

void ForwardingSession::OnStreamEvent(const peer::v1::ForwardedRequest& forwarded) {
  const ReturnPath path{link_, forwarded.id()};
  const peer::v1::StreamEvent& body = forwarded.stream();
  if (!body.method().empty()) {
    const auto method = std::ranges::find_if(methods_.streams(), [&](const StreamMethod& each) {
      return each.descriptor->full_name() == body.method();
    });
    if (method == methods_.streams().end())
      return path.End(NotUnderstood("stream, " + Quote(body.method())));
    streams_.try_emplace(
        forwarded.id(),
        std::make_shared<Client>(path, *method,
                                 Unverified(forwarded.authorization(), forwarded.address())));
  }
  const auto known = streams_.find(forwarded.id());
  if (known == streams_.end()) return;
  Client& client = *known->second;
  StreamEvent event{&client.method(), forwarding_codec::Decode(body.type()), known->second, nullptr,
                    client.caller()};
  if (event.type == StreamEvent::kDrained && !client.NoteDrained(body.received())) return;
  if (event.type == StreamEvent::kMessage) {
    event.message = ParseAs(*client.method().request_prototype, body.message());
    if (event.message == nullptr) return path.End(NotUnderstood("message"));
  }
  if (event.type == StreamEvent::kClosed) streams_.erase(known);
  target_->Dispatch(std::move(event));
}

}  // namespace berth
