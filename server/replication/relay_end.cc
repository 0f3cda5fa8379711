#include "server/replication/relay_end.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "server/access/authenticator.h"
#include "server/replication/relay_coding.h"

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
    *answer.mutable_ending() = relay_coding::Encode(status);
    Send(answer);
  }

  void Respond(HttpResponse response) const {
    peer::v1::OpenResponse answer;
    *answer.mutable_http() = relay_coding::Encode(std::move(response));
    Send(answer);
  }

  void Send(peer::v1::OpenResponse& answer) const {
    answer.set_id(id);
    link->Send(answer);
  }

  PeerPtr link;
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
class RelayEnd::Client final : public Peer {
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

RelayEnd::RelayEnd(PeerPtr link, std::shared_ptr<Desk> desk)
    : link_(std::move(link)), desk_(std::move(desk)) {
  link_->Send(peer::v1::OpenResponse());
}

RelayEnd::~RelayEnd() {
  link_->Close(absl::UnavailableError("it no longer leads, or the relay has been replaced"));
  for (const auto& [id, client] : streams_) {
    desk_->Take(StreamEvent{client->method().kind, StreamEvent::kClosed, client, nullptr,
                            client->caller()});
  }
}

void RelayEnd::OnRequest(peer::v1::OpenRequest& request) {
  if (request.errands().empty()) {
    if (!desk_->open()) return AnnounceClosing();
    return link_->Send(peer::v1::OpenResponse());
  }
  for (peer::v1::Errand& errand : *request.mutable_errands()) {
    const ReturnPath path{link_, errand.id()};
    if (errand.has_call()) {
      OnCall(errand);
    } else if (errand.has_stream()) {
      OnStreamEvent(errand);
    } else if (errand.has_http()) {
      desk_->Take(
          HttpErrand{relay_coding::Decode(std::move(*errand.mutable_http()), errand.address()),
                     std::bind_front(&ReturnPath::Respond, path)});
    } else if (errand.has_dns()) {
      desk_->Take(DnsErrand{errand.dns().message(),
                            errand.dns().over_tcp() ? DnsTransport::kTcp : DnsTransport::kUdp,
                            std::bind_front(&ReturnPath::SendMessage, path)});
    } else {
      path.End(NotUnderstood("kind of request"));
    }
  }
}

void RelayEnd::AnnounceClosing() {
  peer::v1::OpenResponse notice;
  notice.set_closing(true);
  link_->Send(notice);
}

void RelayEnd::OnCall(const peer::v1::Errand& errand) {
  const ReturnPath path{link_, errand.id()};
  const Method* method = FindMethod(errand.call().method());
  MessagePtr request =
      method != nullptr ? ParseAs(*method->request_prototype, errand.call().request()) : nullptr;
  if (request == nullptr)
    return path.End(NotUnderstood("call of " + Quote(errand.call().method())));
  desk_->Take(CallErrand{method, Unverified(errand.authorization(), errand.address()),
                         std::move(request), [path](const absl::StatusOr<MessagePtr>& result) {
                           if (!result.ok()) return path.End(result.status());
                           path.SendMessage((*result)->SerializeAsString());
                         }});
}

void RelayEnd::OnStreamEvent(const peer::v1::Errand& errand) {
  const ReturnPath path{link_, errand.id()};
  const peer::v1::StreamEvent& body = errand.stream();
  if (!body.method().empty()) {
    const auto method = std::ranges::find_if(StreamMethods(), [&](const StreamMethod& each) {
      return each.descriptor->full_name() == body.method();
    });
    if (method == StreamMethods().end())
      return path.End(NotUnderstood("stream, " + Quote(body.method())));
    streams_.try_emplace(errand.id(),
                         std::make_shared<Client>(
                             path, *method, Unverified(errand.authorization(), errand.address())));
  }
  const auto known = streams_.find(errand.id());
  if (known == streams_.end()) return;
  Client& client = *known->second;
  StreamEvent event{client.method().kind, relay_coding::Decode(body.type()), known->second, nullptr,
                    client.caller()};
  if (event.type == StreamEvent::kDrained && !client.NoteDrained(body.received())) return;
  if (event.type == StreamEvent::kMessage) {
    event.message = ParseAs(*client.method().request_prototype, body.message());
    if (event.message == nullptr) return path.End(NotUnderstood("message"));
  }
  if (event.type == StreamEvent::kClosed) streams_.erase(known);
  desk_->Take(std::move(event));
}

}  // namespace berth
