#include "server/wires/grpc/health.h"

#include "base/text.h"
#include "grpc/health/v1/health.pb.h"

namespace berth {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthMethod::HealthMethod(Which which) : which_(which) {
  const auto& service = *HealthCheckRequest::descriptor()->file()->service(0);
  method_.descriptor = service.FindMethodByName(which == kCheck ? "Check" : "Watch");
  method_.request_prototype = &HealthCheckRequest::default_instance();
}

void HealthMethod::Deliver(StreamEvent event) {
  if (event.type != StreamEvent::kMessage) return;
  const std::string& service = static_cast<const HealthCheckRequest&>(*event.message).service();
  const bool known = services_.contains(service);
  if (which_ == kCheck && !known) {
    return event.peer->Close(absl::NotFoundError(
        "service: " + Quote(service) + " is not served here; give berth.v1.ControlPlane or none"));
  }
  HealthCheckResponse response;
  response.set_status(known ? HealthCheckResponse::SERVING : HealthCheckResponse::SERVICE_UNKNOWN);
  event.peer->Send(response);
  if (which_ == kCheck) event.peer->Close(absl::OkStatus());
}

}  // namespace berth
