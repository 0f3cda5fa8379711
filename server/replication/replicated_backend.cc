#include "server/replication/replicated_backend.h"

#include <pthread.h>

#include "base/status.h"

namespace berth {

ReplicatedBackend::ReplicatedBackend(Premises& premises, EtcdSettings settings,
                                     OnFailure on_failure)
    : premises_(premises), settings_(std::move(settings)), on_failure_(std::move(on_failure)) {}

absl::Status ReplicatedBackend::Join(const std::string& address) {
  ASSIGN_OR_RETURN(owned_, Candidacy::Create(premises_, settings_, address, switchboard_));
  candidacy_ = owned_.get();
  thread_ = std::jthread([this](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "berth-member");
    if (const absl::Status status = owned_->Run(stop); !status.ok()) on_failure_(status);
  });
  return absl::OkStatus();
}

void ReplicatedBackend::Serve(HttpRequest request, HttpResponder respond) {
  if (request.path == "/metrics") return ServeMetrics(std::move(request), std::move(respond));
  if (request.path != "/readyz")
    return switchboard_.Take(HttpErrand{std::move(request), std::move(respond)});
  const absl::Status ready = switchboard_.Check();
  if (!ready.ok()) return Refuse(HttpErrand{std::move(request), std::move(respond)}, ready);
  respond({.body = "ready\n"});
}

void ReplicatedBackend::Resolve(absl::string_view query, DnsTransport transport, DnsReply reply) {
  switchboard_.Take(DnsErrand{std::string(query), transport, std::move(reply)});
}

void ReplicatedBackend::Adopt(KeyPair admin_key) {
  if (Candidacy* candidacy = candidacy_) candidacy->Adopt(std::move(admin_key));
}

void ReplicatedBackend::Stop() {
  switchboard_.Stop();
  thread_ = {};
}

void ReplicatedBackend::Peers::Deliver(StreamEvent event) {
  Candidacy* candidacy = member.candidacy_;
  if (candidacy == nullptr) return event.peer->Close(absl::UnavailableError("it is starting"));
  candidacy->peers().Deliver(std::move(event));
}

void ReplicatedBackend::Submit(const Method& method, Wire /*wire*/, CallerPtr caller,
                               MessagePtr request, Reply reply) {
  switchboard_.Take(CallErrand{&method, std::move(caller), std::move(request), std::move(reply)});
}

void ReplicatedBackend::CountRefusal(const Method* method, Wire wire, absl::StatusCode code) {
  premises_.metrics->CountRequest(method, wire, code);
}

// Every server is scraped, so only the leader reports the cluster's figures. Each server adds its
// own replication gauges.
void ReplicatedBackend::ServeMetrics(HttpRequest request, HttpResponder respond) {
  const Candidacy* candidacy = candidacy_;
  const std::shared_ptr<Desk> desk = candidacy != nullptr ? candidacy->own_desk() : nullptr;
  ReplicaGauges gauges = candidacy != nullptr ? candidacy->Measure() : ReplicaGauges();
  gauges.ready = switchboard_.Check().ok();
  HttpResponder complete = [own = gauges.Render(),
                            respond = std::move(respond)](HttpResponse page) {
    if (page.status == 200) page.body += own;
    respond(std::move(page));
  };
  if (desk != nullptr) return desk->Take(HttpErrand{std::move(request), std::move(complete)});
  const bool is_open = premises_.options.config.access().open_metrics();
  if (auto refusal = premises_.access->RefusePage(request, is_open, std::nullopt))
    return complete(*std::move(refusal));
  complete(
      {.content_type = Metrics::kContentType, .body = premises_.metrics->Render(std::nullopt)});
}

}  // namespace berth
