#include <algorithm>

#include "base/status.h"
#include "server/lookup/lookup.h"
#include "server/modules/services/module.h"
#include "server/modules/services/service_view.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

namespace berth::services {
namespace {

constexpr int kMaxArnsPerCall = 100;

bool IsIn(const v1::CreatedAt& span, int64_t micros) {
  const absl::Time created = absl::FromUnixMicros(micros);
  const auto time = [](const google::protobuf::Timestamp& stamp) {
    return absl::FromUnixSeconds(stamp.seconds()) + absl::Nanoseconds(stamp.nanos());
  };
  return (!span.has_after() || created >= time(span.after())) &&
         (!span.has_before() || created < time(span.before()));
}

// Shows each of the deployments that `arns` name, and reports the others as missing.
template <typename Shown>
absl::Status DescribeEach(const Call& call, absl::string_view field,
                          const google::protobuf::RepeatedPtrField<std::string>& arns,
                          void (*show)(const Call&, const Service&, const Deployment&, Shown&),
                          google::protobuf::RepeatedPtrField<Shown>& shown,
                          google::protobuf::RepeatedPtrField<v1::Failure>& failures) {
  RETURN_IF_ERROR(CheckCount(field, arns.size(), 1, kMaxArnsPerCall));
  for (const std::string& arn : arns) {
    if (const auto [service, deployment] = FindDeployment(call, "", arn); deployment != nullptr) {
      show(call, *service, *deployment, *shown.Add());
      continue;
    }
    v1::Failure& failure = *failures.Add();
    failure.set_arn(arn);
    failure.set_reason("MISSING");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ListServiceDeployments(Call& call, const v1::ListServiceDeploymentsRequest& request,
                                    v1::ListServiceDeploymentsResponse& response) {
  ASSIGN_OR_RETURN(const Service* service,
                   RequireService(call, request.cluster(), "service", request.service()));
  ASSIGN_OR_RETURN(Page page, Page::For("deployments", request));
  const auto& deployments = service->record.deployments();
  for (auto deployment = deployments.rbegin(); deployment != deployments.rend(); ++deployment) {
    const std::string position = BigEndian(~deployment->id());
    if (position <= page.after()) continue;
    v1::ServiceDeployment whole;
    ShowServiceDeployment(call, *service, *deployment, whole);
    const bool matches =
        IsIn(request.created_at(), deployment->created_at()) &&
        (request.status().empty() || std::ranges::count(request.status(), whole.status()) > 0);
    if (!page.Admit(position, matches)) break;
    if (!matches) continue;
    v1::ServiceDeploymentBrief& brief = *response.add_service_deployments();
    brief.set_service_deployment_arn(whole.service_deployment_arn());
    brief.set_service_arn(whole.service_arn());
    brief.set_cluster_arn(whole.cluster_arn());
    *brief.mutable_created_at() = whole.created_at();
    *brief.mutable_started_at() = whole.started_at();
    if (whole.has_finished_at()) *brief.mutable_finished_at() = whole.finished_at();
    brief.set_target_service_revision_arn(whole.target_service_revision().arn());
    brief.set_status(whole.status());
    brief.set_status_reason(whole.status_reason());
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status DescribeServiceDeployments(Call& call,
                                        const v1::DescribeServiceDeploymentsRequest& request,
                                        v1::DescribeServiceDeploymentsResponse& response) {
  return DescribeEach(call, "serviceDeploymentArns", request.service_deployment_arns(),
                      ShowServiceDeployment, *response.mutable_service_deployments(),
                      *response.mutable_failures());
}

absl::Status DescribeServiceRevisions(Call& call,
                                      const v1::DescribeServiceRevisionsRequest& request,
                                      v1::DescribeServiceRevisionsResponse& response) {
  return DescribeEach(call, "serviceRevisionArns", request.service_revision_arns(), ShowRevision,
                      *response.mutable_service_revisions(), *response.mutable_failures());
}

}  // namespace berth::services
