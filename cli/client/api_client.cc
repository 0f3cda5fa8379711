#include "cli/client/api_client.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/waiting.h"
#include "berth/v1/task.pb.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "codec/json.h"

namespace berth::cli {

Parameter ServerFlag() {
  return {.name = "--server",
          .value = "ADDR",
          .help = "The server's gRPC address, or several, with commas",
          .env_name = "BERTH_SERVER",
          .default_value = "127.0.0.1:7400"};
}

Parameter ClusterFlag() {
  return {.name = "--cluster",
          .value = "NAME",
          .help = "The cluster, if not \"default\"",
          .env_name = "BERTH_CLUSTER"};
}

Parameter OutputFlag() {
  return {.name = "--output",
          .value = "FORMAT",
          .help = "How to print the result",
          .choices = {"text", "json"},
          .default_value = "text",
          .short_name = "-o"};
}

Parameter TagFlag(absl::string_view noun) {
  return {.name = "--tag",
          .value = "KEY=VALUE",
          .help = absl::StrCat("A tag for the ", noun),
          .kind = ValueKind::kPair,
          .repeated = true};
}

std::vector<Parameter> ClientParameters(std::vector<Parameter> parameters) {
  parameters.insert(parameters.end(), {ServerFlag(), ClusterFlag(), OutputFlag()});
  return parameters;
}

bool PrintIfJson(const Arguments& arguments, const google::protobuf::Message& message) {
  if (arguments.Text("--output") != "json") return false;
  Print(
      absl::StrCat(absl::StripTrailingAsciiWhitespace(ToJson(message, JsonDialect::kBerth)), "\n"));
  return true;
}

// A JSON string never contains a raw line break, so the white space around each one can be removed.
std::string JsonLine(const google::protobuf::Message& message) {
  const std::string indented = ToJson(message, JsonDialect::kBerth);
  std::string line;
  for (const absl::string_view part : absl::StrSplit(indented, '\n')) {
    absl::StrAppend(&line, absl::StripAsciiWhitespace(part));
  }
  return line;
}

int ReportFailures(const Repeated<v1::Failure>& failures) {
  int code = kSuccess;
  for (const v1::Failure& failure : failures) {
    const bool missing = failure.reason() == "MISSING";
    const std::string reason = missing ? "not found" : failure.reason();
    const std::string subject =
        failure.arn().empty() ? "" : Quote(NameFromArn(failure.arn())) + ": ";
    PrintNote("berth: ", subject, failure.detail().empty() ? reason : failure.detail());
    if (code != kFailure) code = missing ? kNotFound : kFailure;
  }
  return code;
}

void AddTags(const Arguments& arguments, absl::string_view name, Repeated<v1::Tag>& tags) {
  for (const auto& [key, value] : arguments.Pairs(name)) {
    v1::Tag& tag = *tags.Add();
    tag.set_key(key);
    tag.set_value(value);
  }
}

bool OutageRetrier::ShouldRetry(const absl::Status& status, const std::stop_token& stop) {
  if (!absl::IsUnavailable(status) && !absl::IsResourceExhausted(status)) return false;
  if (began_ == absl::InfiniteFuture()) {
    began_ = absl::Now();
    PrintNote("berth: ", absl::IsUnavailable(status) ? "lost the server" : status.message(),
              "; trying again");
  }
  return Sleep(kRetryInterval, stop);
}

void OutageRetrier::End() {
  if (began_ == absl::InfiniteFuture()) return;
  PrintNote("berth: the server is back after ", ShortDuration(length()));
  began_ = absl::InfiniteFuture();
}

absl::Duration OutageRetrier::length() const {
  return std::max(absl::Now() - began_, absl::ZeroDuration());
}

ApiClient::ApiClient(const Arguments& arguments)
    : connection_(arguments.Text("--server")), cluster_(arguments.Text("--cluster")) {}

void ApiClient::AdoptClusterOf(const std::string& reference) {
  if (!cluster_.empty() || !reference.starts_with("arn:")) return;
  const std::vector<std::string> parts = absl::StrSplit(reference, '/');
  if (parts.size() >= 3) cluster_ = parts[1];
}

absl::StatusOr<std::string> ApiClient::Resolve(const char* kind, const std::string& reference) {
  AdoptClusterOf(reference);
  v1::ResolveIdRequest request;
  request.set_kind(kind);
  request.set_prefix(reference);
  ASSIGN_OR_RETURN(const auto response, Call<v1::ResolveIdResponse>(request));
  return response.arn();
}

absl::StatusOr<std::vector<std::string>> ApiClient::ResolveAll(
    const char* kind, std::span<const std::string> references) {
  std::vector<std::string> arns;
  for (const std::string& reference : references) {
    ASSIGN_OR_RETURN(arns.emplace_back(), Resolve(kind, reference));
  }
  return arns;
}

absl::StatusOr<std::string> ApiClient::ResolveTask(const std::string& reference) {
  return Resolve("task", reference);
}

absl::StatusOr<std::string> ApiClient::ResolveInstance(const std::string& reference) {
  return Resolve("container-instance", reference);
}

absl::StatusOr<std::vector<std::string>> ApiClient::ResolveTasks(
    std::span<const std::string> references) {
  return ResolveAll("task", references);
}

absl::StatusOr<std::vector<std::string>> ApiClient::ResolveInstances(
    std::span<const std::string> references) {
  return ResolveAll("container-instance", references);
}

}  // namespace berth::cli
