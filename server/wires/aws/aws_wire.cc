#include "server/wires/aws/aws_wire.h"

#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/json.h"
#include "server/auth/authenticator.h"
#include "server/wires/aws/sts.h"
#include "server/wires/aws/wire_call.h"

namespace berth {
namespace {

constexpr char kRequestIdHeader[] = "x-amzn-RequestId";

HttpResponse WithRequestId(HttpResponse response, std::string request_id) {
  response.headers.emplace_back(kRequestIdHeader, std::move(request_id));
  return response;
}

bool IsForBatch(const HttpRequest& request) { return absl::StartsWith(request.path, kBatchPrefix); }

bool IsAwsCall(const HttpRequest& request) {
  return IsForBatch(request) || !request.Header("X-Amz-Target").empty();
}

WireCall ReadAwsCall(const MethodTable& methods, const HttpRequest& request) {
  return IsForBatch(request) ? ReadBatchCall(methods, request) : ReadEcsCall(methods, request);
}

// Lives on the HTTP server's thread.
class AwsWire {
 public:
  AwsWire(const MethodTable& methods, Endpoint& endpoint, const Authenticator& authenticator,
          std::string account_id)
      : methods_(methods),
        endpoint_(endpoint),
        authenticator_(authenticator),
        account_id_(std::move(account_id)) {}

  void operator()(HttpRequest request, HttpResponder respond) {
    std::string id = NewRequestId();
    if (!IsAwsCall(request)) {
      return respond(WithRequestId(AnswerWithoutTarget(request, id), id));
    }
    absl::StatusOr<CallerPtr> caller = authenticator_.Identify(request);
    // A stranger's request is read only for its method's name and its protocol's way to say no.
    if (!caller.ok()) request.body.clear();
    WireCall call = ReadAwsCall(methods_, request);
    if (!caller.ok()) {
      call.input = caller.status();
      authenticator_.AuditRefusal(
          call.method != nullptr ? call.method->descriptor->name() : "Unknown", caller.status(),
          request.address);
    }
    Reply reply = [answer = call.answer, respond = std::move(respond), id = std::move(id)](
                      const auto& outcome) { respond(WithRequestId(answer(outcome), id)); };
    if (!call.input.ok()) {
      endpoint_.CountRefusal(call.method, Wire::kAwsJson, call.input.status().code());
      return reply(call.input.status());
    }
    endpoint_.Submit(*call.method, Wire::kAwsJson, *std::move(caller), *std::move(call.input),
                     std::move(reply));
  }

 private:
  HttpResponse AnswerWithoutTarget(const HttpRequest& request, absl::string_view id) const {
    if (const std::optional<absl::string_view> action = QueryActionOf(request)) {
      const absl::StatusOr<CallerPtr> caller = authenticator_.Identify(request);
      if (caller.ok()) return AnswerQuery(*action, **caller, account_id_, id);
      authenticator_.AuditRefusal(*action, caller.status(), request.address);
      return RefuseQuery(caller.status(), id);
    }
    return {.status = 404,
            .body = absl::StrCat("Berth serves nothing at ", Quote(request.path),
                                 ". An ECS call is a POST with an X-Amz-Target header, and a Batch "
                                 "call is under /v1/; see also "
                                 "/healthz, /readyz and /metrics.\n")};
  }

  // A version 4 UUID.
  std::string NewRequestId() {
    const uint64_t high = random_();
    const uint64_t low = random_();
    return absl::StrCat(absl::Hex(high >> 32, absl::kZeroPad8), "-",
                        absl::Hex(high >> 16 & 0xFFFF, absl::kZeroPad4), "-4",
                        absl::Hex(high & 0xFFF, absl::kZeroPad3), "-",
                        absl::Hex(0x8000 | low >> 50), "-",
                        absl::Hex(low & 0xFFFF'FFFF'FFFF, absl::kZeroPad12));
  }

  const MethodTable& methods_;
  Endpoint& endpoint_;
  const Authenticator& authenticator_;
  std::string account_id_;
  std::mt19937_64 random_{std::random_device()()};
};

}  // namespace

absl::StatusOr<MessagePtr> ReadPostedInput(const HttpRequest& request, const Method& method) {
  if (request.method != "POST") {
    return absl::InvalidArgumentError(
        absl::StrCat("an operation takes POST, not ", Quote(request.method)));
  }
  MessagePtr input(method.request_prototype->New());
  RETURN_IF_ERROR(FromAwsJson(request.body, *input));
  return input;
}

std::optional<HttpResponse> RefuseAwsCall(HttpRequest request, const absl::Status& why) {
  if (!IsAwsCall(request)) return std::nullopt;
  request.body.clear();
  return ReadAwsCall(MethodTable(), request).answer(why);
}

HttpHandler AwsWireHandler(const MethodTable& methods, Endpoint& endpoint,
                           const Authenticator& authenticator, std::string account_id) {
  return AwsWire(methods, endpoint, authenticator, std::move(account_id));
}

}  // namespace berth
