#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "berth/v1/common.pb.h"
#include "cli/client/connection.h"
#include "cli/framework/command.h"

// How commands call the API, and how they print its answers.
namespace berth::cli {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

// The most items in one List or Describe call.
inline constexpr int kPageSize = 1000;

// Prints `message` if --output asks for JSON, and says whether it did.
bool PrintIfJson(const Arguments& arguments, const google::protobuf::Message& message);

// Returns `message` as one line of JSON, without a final line break.
std::string JsonLine(const google::protobuf::Message& message);

// Prints each failure on standard error, and returns the exit code that they amount to.
int ReportFailures(const Repeated<v1::Failure>& failures);

std::string NewClientToken();

// Calls the API on the servers that --server names, and fills in the cluster that --cluster names.
// A request that can have a client token gets one, so that it is safe to send to a second server.
// Only one thread may use it.
class ApiClient {
 public:
  explicit ApiClient(const Arguments& arguments);

  template <typename Response, typename Request>
  absl::StatusOr<Response> Call(Request request, const std::stop_token& stop = {}) {
    if constexpr (requires { request.cluster(); }) {
      if (request.cluster().empty()) request.set_cluster(cluster_);
    }
    if constexpr (requires { request.client_token(); }) {
      if (request.client_token().empty()) request.set_client_token(NewClientToken());
    }
    Response response;
    RETURN_IF_ERROR(connection_.Call(request, response, stop));
    return response;
  }

  // Makes a call that starts work, and repeats it with one client token for up to a minute while
  // the server is unavailable. `work` names what it starts, as in "the job", and is empty for a dry
  // run.
  template <typename Response, typename Request>
  absl::StatusOr<Response> CallThroughOutage(Request request, absl::string_view work) {
    if (request.client_token().empty()) request.set_client_token(NewClientToken());
    absl::StatusOr<Response> response;
    RetryThroughOutage(work, request.client_token(), [&] {
      response = Call<Response>(request);
      return response.status();
    });
    return response;
  }

  // Gives `visit` the `items` of each page of a List call, up to `limit` of them in all.
  template <typename Response, typename Request>
  absl::Status ForEachPage(Request request, const Repeated<std::string>& (Response::*items)() const,
                           absl::FunctionRef<absl::Status(std::vector<std::string>)> visit,
                           size_t limit = std::numeric_limits<size_t>::max()) {
    do {
      request.set_max_results(static_cast<int>(std::min<size_t>(limit, kPageSize)));
      ASSIGN_OR_RETURN(const Response page, Call<Response>(request));
      RETURN_IF_ERROR(visit({(page.*items)().begin(), (page.*items)().end()}));
      limit -= std::min<size_t>(limit, (page.*items)().size());
      request.set_next_token(page.next_token());
    } while (!request.next_token().empty() && limit > 0);
    return absl::OkStatus();
  }

  // Returns those items.
  template <typename Response, typename Request>
  absl::StatusOr<std::vector<std::string>> List(Request request,
                                                const Repeated<std::string>& (Response::*items)()
                                                    const,
                                                size_t limit = std::numeric_limits<size_t>::max()) {
    std::vector<std::string> all;
    RETURN_IF_ERROR(ForEachPage(
        std::move(request), items,
        [&](std::vector<std::string> page) {
          std::ranges::move(page, std::back_inserter(all));
          return absl::OkStatus();
        },
        limit));
    return all;
  }

  // Merges every page of a call. `before_page` may drop what the next page would repeat.
  template <typename Response, typename Request>
  absl::StatusOr<Response> AllPages(Request request, void (*before_page)(Response&) = nullptr) {
    Response all;
    request.set_max_results(kPageSize);
    do {
      ASSIGN_OR_RETURN(const Response page, Call<Response>(request));
      if (before_page != nullptr) before_page(all);
      all.MergeFrom(page);
      request.set_next_token(page.next_token());
    } while (!request.next_token().empty());
    all.clear_next_token();
    return all;
  }

  // Splits `names` into pages, makes one call with each page in `field`, and merges the responses.
  template <typename Response, typename Request>
  absl::StatusOr<Response> CallForAll(Request request, Repeated<std::string>* (Request::*field)(),
                                      std::span<const std::string> names,
                                      const std::stop_token& stop = {},
                                      size_t page_size = kPageSize) {
    Response all;
    while (!names.empty()) {
      const auto page = names.first(std::min(names.size(), page_size));
      (request.*field)()->Assign(page.begin(), page.end());
      ASSIGN_OR_RETURN(const Response response, Call<Response>(request, stop));
      all.MergeFrom(response);
      names = names.subspan(page.size());
    }
    return all;
  }

  // These return the ARN for an id's prefix, an ARN or a host's name. If no cluster was chosen, the
  // cluster of the first ARN that they are given is used from then on.
  absl::StatusOr<std::string> ResolveTask(const std::string& reference);
  absl::StatusOr<std::string> ResolveInstance(const std::string& reference);
  absl::StatusOr<std::vector<std::string>> ResolveTasks(std::span<const std::string> references);
  absl::StatusOr<std::vector<std::string>> ResolveInstances(
      std::span<const std::string> references);

  // If no cluster was chosen and `reference` is an ARN that names one, uses that cluster.
  void AdoptClusterOf(const std::string& reference);

  void set_cluster(std::string cluster) { cluster_ = std::move(cluster); }
  // Empty for the default cluster.
  const std::string& cluster() const { return cluster_; }
  std::string cluster_or_default() const { return cluster_.empty() ? "default" : cluster_; }
  Connection& connection() { return connection_; }

 private:
  static void RetryThroughOutage(absl::string_view work, const std::string& token,
                                 absl::FunctionRef<absl::Status()> attempt);
  absl::StatusOr<std::string> Resolve(const char* kind, const std::string& reference);
  absl::StatusOr<std::vector<std::string>> ResolveAll(const char* kind,
                                                      std::span<const std::string> references);

  Connection connection_;
  std::string cluster_;
};

}  // namespace berth::cli
