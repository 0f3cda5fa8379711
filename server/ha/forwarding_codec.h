#pragma once

#include "berth/peer/v1/peer.pb.h"
#include "server/ha/routed_request.h"

// Converts requests and their answers to and from the messages of a forwarding stream.
namespace berth::forwarding_codec {

// Sets every field but the id.
peer::v1::ForwardedRequest Encode(const RoutedRequest& routed);

peer::v1::HttpResponse Encode(HttpResponse response);
peer::v1::Ending Encode(const absl::Status& status);

HttpRequest Decode(peer::v1::HttpRequest request, std::string address);
HttpResponse Decode(peer::v1::HttpResponse response);
absl::Status Decode(const peer::v1::Ending& ending);
StreamEvent::Type Decode(peer::v1::StreamEvent::Type type);

}  // namespace berth::forwarding_codec
