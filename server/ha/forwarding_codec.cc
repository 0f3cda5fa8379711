#include "server/ha/forwarding_codec.h"

#include <algorithm>
#include <array>
#include <utility>

#include "protocol/error_cause.h"
#include "server/rpc/caller.h"

namespace berth::forwarding_codec {
namespace {

using WireHeaders = google::protobuf::RepeatedPtrField<peer::v1::HttpHeader>;
using TypePair = std::pair<StreamEvent::Type, peer::v1::StreamEvent::Type>;

constexpr std::array<TypePair, 4> kEventTypes{
    {{StreamEvent::kMessage, peer::v1::StreamEvent::TYPE_MESSAGE},
     {StreamEvent::kDrained, peer::v1::StreamEvent::TYPE_DRAINED},
     {StreamEvent::kInputEnded, peer::v1::StreamEvent::TYPE_INPUT_ENDED},
     {StreamEvent::kClosed, peer::v1::StreamEvent::TYPE_CLOSED}}};

void EncodeHeaders(const HttpHeaders& headers, WireHeaders& encoded) {
  for (const auto& [name, value] : headers) {
    peer::v1::HttpHeader& header = *encoded.Add();
    header.set_name(name);
    header.set_value(value);
  }
}

HttpHeaders DecodeHeaders(const WireHeaders& encoded) {
  HttpHeaders headers;
  for (const peer::v1::HttpHeader& header : encoded)
    headers.emplace_back(header.name(), header.value());
  return headers;
}

void EncodeCaller(const Caller& caller, peer::v1::ForwardedRequest& encoded) {
  encoded.set_address(caller.address);
  encoded.set_authorization(caller.bearer);
}

void EncodeBody(const RoutedCall& call, peer::v1::ForwardedRequest& encoded) {
  EncodeCaller(*call.caller, encoded);
  encoded.mutable_call()->set_method(call.method->name);
  encoded.mutable_call()->set_request(call.request->SerializeAsString());
}

void EncodeBody(const StreamEvent& event, peer::v1::ForwardedRequest& encoded) {
  EncodeCaller(*event.caller, encoded);
  peer::v1::StreamEvent& body = *encoded.mutable_stream();
  body.set_method(event.method->descriptor->full_name());
  body.set_type(std::ranges::find(kEventTypes, event.type, &TypePair::first)->second);
  if (event.message != nullptr) body.set_message(event.message->SerializeAsString());
}

void EncodeBody(const RoutedHttp& http, peer::v1::ForwardedRequest& encoded) {
  encoded.set_address(http.request.address);
  peer::v1::HttpRequest& body = *encoded.mutable_http();
  body.set_method(http.request.method);
  body.set_path(http.request.path);
  body.set_query(http.request.query);
  EncodeHeaders(http.request.headers, *body.mutable_headers());
  body.set_body(http.request.body);
}

void EncodeBody(const RoutedDns& dns, peer::v1::ForwardedRequest& encoded) {
  encoded.mutable_dns()->set_message(dns.query);
  encoded.mutable_dns()->set_over_tcp(dns.transport == DnsTransport::kTcp);
}

}  // namespace

peer::v1::ForwardedRequest Encode(const RoutedRequest& routed) {
  peer::v1::ForwardedRequest encoded;
  std::visit([&](const auto& body) { EncodeBody(body, encoded); }, routed);
  return encoded;
}

peer::v1::HttpResponse Encode(HttpResponse response) {
  peer::v1::HttpResponse encoded;
  encoded.set_status(response.status);
  encoded.set_content_type(std::move(response.content_type));
  EncodeHeaders(response.headers, *encoded.mutable_headers());
  encoded.set_body(std::move(response.body));
  return encoded;
}

peer::v1::Ending Encode(const absl::Status& status) {
  peer::v1::Ending ending;
  ending.set_code(status.raw_code());
  ending.set_message(std::string(status.message()));
  ending.set_cause(ErrorCauseName(status));
  return ending;
}

HttpRequest Decode(peer::v1::HttpRequest request, std::string address) {
  return {request.method(),
          request.path(),
          request.query(),
          DecodeHeaders(request.headers()),
          std::move(*request.mutable_body()),
          std::move(address)};
}

HttpResponse Decode(peer::v1::HttpResponse response) {
  return {response.status(), response.content_type(), DecodeHeaders(response.headers()),
          std::move(*response.mutable_body())};
}

absl::Status Decode(const peer::v1::Ending& ending) {
  return WithErrorCause({static_cast<absl::StatusCode>(ending.code()), ending.message()},
                        {ending.cause()});
}

// A stream cannot go on past an event that this version does not know.
StreamEvent::Type Decode(peer::v1::StreamEvent::Type type) {
  const auto* found = std::ranges::find(kEventTypes, type, &TypePair::second);
  return found == kEventTypes.end() ? StreamEvent::kClosed : found->first;
}

}  // namespace berth::forwarding_codec
