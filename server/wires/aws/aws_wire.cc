#include "server/wires/aws/aws_wire.h"

#include <random>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/text.h"
#include "server/auth/authenticator.h"
#include "server/rpc/caller.h"
#include "server/wires/aws/protocols.h"

namespace berth {
namespace {

HttpResponse WithRequestId(HttpResponse response, std::string request_id) {
  response.headers.emplace_back("x-amzn-RequestId", std::move(request_id));
  return response;
}

template <typename Protocol>
bool Speaks(const AwsService& service) {
  return std::holds_alternative<Protocol>(service.protocol);
}

// Returns the service that a request is for, or null if it is in none of AWS's protocols.
//
// Several services may recognise one request, as two REST services recognise the same /tags/ path,
// and every Query service recognises any Action. The signature's scope then decides, and otherwise
// the order of the list. The scope is not verified yet, but it only chooses among operations, each
// of which checks its caller. A JSON service also takes a target that is no service's, to refuse
// it.
const AwsService* ServiceFor(std::span<const AwsService> services, const HttpRequest& request) {
  const absl::string_view target = request.Header("X-Amz-Target");
  const auto recognises = [&](const AwsService& service) {
    const auto* rest = std::get_if<RestJsonProtocol>(&service.protocol);
    if (rest != nullptr) return OwnsPath(*rest, request.path);
    if (Speaks<JsonProtocol>(service)) return !target.empty();
    if (const auto* ec2 = std::get_if<Ec2Protocol>(&service.protocol))
      return IsEc2Request(*ec2, request);
    return target.empty() && QueryActionOf(request).has_value();
  };
  const auto rank = [&](const AwsService& service) {
    const auto* json = std::get_if<JsonProtocol>(&service.protocol);
    const bool is_foreign = json != nullptr && !absl::StartsWith(target, json->target_prefix);
    const std::string scope = absl::StrCat("/", service.signing_name, "/aws4_request");
    return std::tuple(service.protocol.index(), is_foreign,
                      !absl::StrContains(request.Header("Authorization"), scope));
  };
  const AwsService* best = nullptr;
  for (const AwsService& service : services) {
    if (recognises(service) && (best == nullptr || rank(service) < rank(*best))) best = &service;
  }
  return best;
}

AwsCall ReadCall(const AwsRegistry& registry, const AwsService& service,
                 const HttpRequest& request) {
  if (Speaks<Ec2Protocol>(service)) return ReadEc2Call(registry, service, request);
  return (Speaks<JsonProtocol>(service) ? ReadJsonCall : ReadRestCall)(registry, service, request);
}

HttpResponse ResponseOf(const AwsService& service, const RestRoute* route,
                        const absl::StatusOr<MessagePtr>& result, absl::string_view request_id) {
  if (Speaks<Ec2Protocol>(service)) return Ec2Response(service, result, request_id);
  return Speaks<JsonProtocol>(service) ? JsonResponse(service, result)
                                       : RestResponse(service, route, result);
}

HttpResponse NotAnAwsCall(const HttpRequest& request) {
  return {.status = 404,
          .body = absl::StrCat("Berth serves nothing at ", Quote(request.path),
                               ". An ECS call is a POST with an X-Amz-Target header, and a Batch "
                               "call is under /v1/; see also /healthz, /readyz and /metrics.\n")};
}

// AWS's SDKs send one invocation id with every attempt at a call, so it stands in for a client
// token that the request lacks. The token also covers the caller and the request, so that a client
// which reuses an id gets neither another call's answer nor a conflict.
void UseInvocationId(const HttpRequest& http, const Caller& caller, const Method& method,
                     google::protobuf::Message& request) {
  if (method.client_token == nullptr) return;
  const absl::string_view id = http.Header("amz-sdk-invocation-id");
  const google::protobuf::Reflection& fields = *request.GetReflection();
  if (id.empty() || !fields.GetString(request, method.client_token).empty()) return;
  fields.SetString(
      &request, method.client_token,
      Sha256Hex(absl::StrCat(caller.key_id, "\n", id, "\n", http.path, "\n", http.body)));
}

// Only the HTTP server's thread uses this.
class AwsWire {
 public:
  AwsWire(AwsRegistry registry, Endpoint& endpoint, const Authenticator& authenticator,
          std::string account_id)
      : registry_(std::move(registry)),
        endpoint_(endpoint),
        authenticator_(authenticator),
        account_id_(std::move(account_id)) {}

  void operator()(HttpRequest request, HttpResponder respond) {
    std::string id = NewRequestId();
    const AwsService* service = ServiceFor(registry_.services(), request);
    if (service == nullptr) return respond(WithRequestId(NotAnAwsCall(request), id));
    if (Speaks<QueryProtocol>(*service)) {
      return respond(WithRequestId(ServeQuery(*service, request, id), id));
    }
    absl::StatusOr<CallerPtr> caller = authenticator_.Identify(request);
    // An unidentified caller's body is not parsed. Only the operation's name is needed, for the
    // log.
    if (!caller.ok())
      request.body = Speaks<Ec2Protocol>(*service)
                         ? absl::StrCat("Action=", QueryActionOf(request).value_or(""))
                         : "";
    AwsCall call = ReadCall(registry_, *service, request);
    if (!caller.ok()) {
      call.input = caller.status();
      authenticator_.AuditRefusal(call.method != nullptr ? call.method->name : "Unknown",
                                  caller.status(), request.address);
    }
    Reply reply = [service, route = call.route, respond = std::move(respond),
                   id = std::move(id)](const auto& result) {
      respond(WithRequestId(ResponseOf(*service, route, result, id), id));
    };
    if (!call.input.ok()) {
      endpoint_.CountRefusal(call.method, Wire::kAwsJson, call.input.status().code());
      return reply(call.input.status());
    }
    UseInvocationId(request, **caller, *call.method, **call.input);
    endpoint_.Submit(*call.method, Wire::kAwsJson, *std::move(caller), *std::move(call.input),
                     std::move(reply));
  }

 private:
  HttpResponse ServeQuery(const AwsService& service, const HttpRequest& request,
                          absl::string_view id) const {
    const absl::string_view action = QueryActionOf(request).value_or("");
    const absl::StatusOr<CallerPtr> caller = authenticator_.Identify(request);
    if (caller.ok()) return AnswerQuery(registry_, service, action, **caller, account_id_, id);
    authenticator_.AuditRefusal(action, caller.status(), request.address);
    return QueryErrorResponse(service, caller.status(), id);
  }

  // Returns a version 4 UUID.
  std::string NewRequestId() {
    const uint64_t high = random_();
    const uint64_t low = random_();
    return absl::StrCat(absl::Hex(high >> 32, absl::kZeroPad8), "-",
                        absl::Hex(high >> 16 & 0xFFFF, absl::kZeroPad4), "-4",
                        absl::Hex(high & 0xFFF, absl::kZeroPad3), "-",
                        absl::Hex(0x8000 | low >> 50), "-",
                        absl::Hex(low & 0xFFFF'FFFF'FFFF, absl::kZeroPad12));
  }

  AwsRegistry registry_;
  Endpoint& endpoint_;
  const Authenticator& authenticator_;
  std::string account_id_;
  std::mt19937_64 random_{std::random_device()()};
};

}  // namespace

HttpHandler AwsWireHandler(const MethodTable& methods, Endpoint& endpoint,
                           const Authenticator& authenticator, std::string account_id,
                           std::span<const AwsService> services) {
  return AwsWire(AwsRegistry(services, methods), endpoint, authenticator, std::move(account_id));
}

std::optional<HttpResponse> RefuseAwsCall(const HttpRequest& request, const absl::Status& why) {
  const AwsService* service = ServiceFor(AwsServices(), request);
  if (service == nullptr) return std::nullopt;
  if (Speaks<QueryProtocol>(*service))
    return absl::IsPermissionDenied(why) ? std::optional(QueryErrorResponse(*service, why, ""))
                                         : std::nullopt;
  return ResponseOf(*service, nullptr, why, "");
}

}  // namespace berth
