#include "server/wires/console/console.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "berth/v1/cluster.pb.h"
#include "codec/document.h"
#include "codec/json.h"
#include "server/wires/console/assets.h"
#include "server/wires/console/chart_history.h"
#include "server/wires/console/log_tail_reader.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr absl::string_view kPrefix = "/console/";
constexpr absl::string_view kApiPrefix = "/console/api/";
constexpr size_t kMaxConsoleRequestBytes = size_t{64} * 1024;

// The only API methods that the console may call. None of them changes anything.
constexpr absl::string_view kReadMethods[] = {"DescribeContainerInstances",
                                              "DescribeJobs",
                                              "DescribeServices",
                                              "DescribeTasks",
                                              "Explain",
                                              "ListClusters",
                                              "ListInstanceGroups",
                                              "ListJobs",
                                              "ListTasks",
                                              "MapFleet",
                                              "ResolveId",
                                              "SummarizeCluster",
                                              "SummarizeJobQueues",
                                              "SurveyCluster"};

// With Trusted Types and no policy, the browser refuses every way of turning text into markup.
constexpr char kContentSecurityPolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

HttpResponse Response(int status, std::string type, std::string body) {
  return {.status = status,
          .content_type = std::move(type),
          .headers = {{"Content-Security-Policy", kContentSecurityPolicy},
                      {"Cross-Origin-Resource-Policy", "same-origin"},
                      {"Cache-Control", "no-store"}},
          .body = std::move(body)};
}

HttpResponse Json(std::string body) { return Response(200, "application/json", std::move(body)); }

HttpResponse ConsoleError(int status, absl::string_view message) {
  return Response(status, "application/json", StrCat("{\"message\": ", JsonString(message), "}"));
}

HttpResponse ConsoleError(const absl::Status& status) {
  using enum absl::StatusCode;
  constexpr std::pair<absl::StatusCode, int> kStatuses[] = {
      {kInvalidArgument, 400},  {kFailedPrecondition, 400}, {kUnauthenticated, 401},
      {kPermissionDenied, 403}, {kNotFound, 404},           {kResourceExhausted, 429},
      {kUnavailable, 503}};
  for (const auto& [code, number] : kStatuses) {
    if (code == status.code()) return ConsoleError(number, status.message());
  }
  return ConsoleError(500, status.message());
}

HttpResponse AnswerWithJson(const absl::StatusOr<MessagePtr>& outcome) {
  return outcome.ok() ? Json(ToJson(**outcome, JsonDialect::kBerth))
                      : ConsoleError(outcome.status());
}

HttpResponse AnswerWithLogs(const absl::StatusOr<LogTailReader::Chunks>& chunks) {
  if (!chunks.ok()) return ConsoleError(chunks.status());
  const auto append = [](std::string* out, const v1::StreamLogsResponse& chunk) {
    out->append(ToJson(chunk, JsonDialect::kBerth));
  };
  return Json(StrCat("[", absl::StrJoin(*chunks, ",", append), "]"));
}

const char* TypeOf(absl::string_view path) {
  if (absl::EndsWith(path, ".js")) return "text/javascript; charset=utf-8";
  if (absl::EndsWith(path, ".css")) return "text/css; charset=utf-8";
  return absl::EndsWith(path, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

HttpResponse File(const HttpRequest& request) {
  const std::string path = request.path == "/" ? "index.html" : request.path.substr(kPrefix.size());
  for (const Asset& asset : ConsoleAssets()) {
    if (asset.path != path) continue;
    if (request.method != "GET") return ConsoleError(405, "the console's files take GET");
    return Response(200, TypeOf(path), std::string(asset.bytes));
  }
  return ConsoleError(404, StrCat("the console has no file ", Quote(path), "; its page is at /"));
}

absl::Status ReadInput(const HttpRequest& request, google::protobuf::Message& input) {
  if (request.body.size() <= kMaxConsoleRequestBytes) return ParseDocument(request.body, input);
  return absl::InvalidArgumentError(
      StrCat("the request is over ", WithCommas(kMaxConsoleRequestBytes), " bytes; ask for less"));
}

class WebConsole final : public Console {
 public:
  WebConsole(const MethodTable& methods, Endpoint& endpoint, StreamEndpoint& streams,
             EngineExecutor visit)
      : methods_(methods),
        endpoint_(endpoint),
        logs_(*methods.FindStream("StreamLogs"), streams),
        recorder_(RecordHistory(history_, std::move(visit))) {}

  void Handle(const HttpRequest& request, CallerPtr caller, HttpResponder respond) override {
    absl::string_view name = request.path;
    if (!absl::ConsumePrefix(&name, kApiPrefix)) return respond(File(request));
    if (request.method != "POST")
      return respond(ConsoleError(405, "the console's methods take POST"));
    if (name == "ReadLogs") return ReadLogs(request, std::move(caller), std::move(respond));
    if (name == "ReadHistory") return ReadHistory(request, std::move(caller), std::move(respond));
    if (std::ranges::count(kReadMethods, name) == 0) {
      return respond(ConsoleError(
          404, StrCat("the console only reads, and has no method ", Quote(name), "; use gRPC")));
    }
    Submit(name, request, std::move(caller), [respond = std::move(respond)](const auto& outcome) {
      respond(AnswerWithJson(outcome));
    });
  }

 private:
  // The call is submitted as a gRPC call, because only those get Berth's own fields in the reply.
  void Submit(absl::string_view name, const HttpRequest& request, CallerPtr caller, Reply reply) {
    const Method& method = *methods_.FindMethod(name);
    MessagePtr input(method.request_prototype->New());
    if (const absl::Status status = ReadInput(request, *input); !status.ok()) {
      endpoint_.CountRefusal(&method, Wire::kGrpc, status.code());
      return reply(status);
    }
    endpoint_.Submit(method, Wire::kGrpc, std::move(caller), std::move(input), std::move(reply));
  }

  // Whoever may see a cluster's summary may see its history.
  void ReadHistory(const HttpRequest& request, CallerPtr caller, HttpResponder respond) {
    Submit("SummarizeCluster", request, std::move(caller),
           [history = history_, respond = std::move(respond)](const auto& outcome) {
             if (!outcome.ok()) return respond(ConsoleError(outcome.status()));
             const auto& summary = static_cast<const v1::SummarizeClusterResponse&>(**outcome);
             respond(Json(ToJson(history->Of(summary.cluster_name()), JsonDialect::kBerth)));
           });
  }

  void ReadLogs(const HttpRequest& request, CallerPtr caller, HttpResponder respond) {
    v1::StreamLogsRequest input;
    if (const absl::Status status = ReadInput(request, input); !status.ok()) {
      return respond(ConsoleError(status));
    }
    logs_.Start(
        std::move(caller), std::move(input), absl::Now(),
        [respond = std::move(respond)](const auto& chunks) { respond(AnswerWithLogs(chunks)); });
  }

  const MethodTable& methods_;
  Endpoint& endpoint_;
  LogTailReader logs_;
  const std::shared_ptr<ChartHistory> history_ = std::make_shared<ChartHistory>();
  std::jthread recorder_;
};

}  // namespace

std::unique_ptr<Console> Console::Create(const MethodTable& methods, Endpoint& endpoint,
                                         StreamEndpoint& streams, EngineExecutor visit) {
  return std::make_unique<WebConsole>(methods, endpoint, streams, std::move(visit));
}

bool Console::Serves(const HttpRequest& request) {
  if (absl::StartsWith(request.path, kPrefix)) return true;
  return request.path == "/" && request.method == "GET" && request.Header("X-Amz-Target").empty() &&
         !absl::StrContains(request.query, "Action=");
}

}  // namespace berth
