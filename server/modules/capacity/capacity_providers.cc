#include "absl/container/btree_set.h"
#include "base/status.h"
#include "base/text.h"
#include "server/lookup/lookup.h"
#include "server/modules/capacity/cluster_providers.h"
#include "server/modules/capacity/group_view.h"
#include "server/modules/capacity/module.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

namespace berth::capacity {
namespace {

constexpr size_t kMaxProviders = 10'000;
constexpr size_t kMaxGroupArnLength = 1600;
constexpr int32_t kMaxStep = 10'000;
constexpr int32_t kMaxWarmupSeconds = 10'000;
constexpr absl::string_view kSettings = "autoScalingGroupProvider.";

const char* EnabledOrDisabled(bool on) { return on ? "ENABLED" : "DISABLED"; }

Provider WithDefaults() {
  Provider provider;
  provider.set_active(true);
  provider.set_target_capacity(100);
  provider.set_min_step(1);
  provider.set_max_step(kMaxStep);
  provider.set_warmup_seconds(300);
  provider.set_managed_draining(true);
  return provider;
}

absl::Status CheckSettings(const Provider& provider) {
  const auto field = [](const char* name) {
    return absl::StrCat(kSettings, "managedScaling.", name);
  };
  RETURN_IF_ERROR(CheckRange(field("targetCapacity"), provider.target_capacity(), 1, 100));
  RETURN_IF_ERROR(CheckRange(field("minimumScalingStepSize"), provider.min_step(), 1, kMaxStep));
  RETURN_IF_ERROR(CheckRange(field("maximumScalingStepSize"), provider.max_step(), 1, kMaxStep));
  RETURN_IF_ERROR(
      CheckRange(field("instanceWarmupPeriod"), provider.warmup_seconds(), 0, kMaxWarmupSeconds));
  if (provider.min_step() > provider.max_step()) {
    return InvalidParameter(field("minimumScalingStepSize"), provider.min_step(),
                            " is more than maximumScalingStepSize, ", provider.max_step(),
                            "; change one of them");
  }
  if (provider.termination_protection() && !provider.managed_scaling()) {
    return InvalidParameter(absl::StrCat(kSettings, "managedTerminationProtection"),
                            "ENABLED needs managed scaling; enable both, or neither");
  }
  return absl::OkStatus();
}

// Applies the settings that are given to `provider`, and checks the result.
template <typename Settings>
absl::Status ApplySettings(const Settings& settings, Provider& provider) {
  const v1::ManagedScaling& scaling = settings.managed_scaling();
  if (!scaling.status().empty()) provider.set_managed_scaling(scaling.status() == "ENABLED");
  if (scaling.has_target_capacity()) provider.set_target_capacity(scaling.target_capacity());
  if (scaling.has_minimum_scaling_step_size()) {
    provider.set_min_step(scaling.minimum_scaling_step_size());
  }
  if (scaling.has_maximum_scaling_step_size()) {
    provider.set_max_step(scaling.maximum_scaling_step_size());
  }
  if (scaling.has_instance_warmup_period()) {
    provider.set_warmup_seconds(scaling.instance_warmup_period());
  }
  if (!settings.managed_termination_protection().empty()) {
    provider.set_termination_protection(settings.managed_termination_protection() == "ENABLED");
  }
  if (!settings.managed_draining().empty()) {
    provider.set_managed_draining(settings.managed_draining() == "ENABLED");
  }
  return CheckSettings(provider);
}

// Returns the group that `arn` names, or an error if a new provider cannot use it.
absl::StatusOr<const Group*> RequireFreeGroup(const State& state, absl::string_view arn) {
  const std::string field = absl::StrCat(kSettings, "autoScalingGroupArn");
  RETURN_IF_ERROR(CheckLength(field, arn, kMaxGroupArnLength));
  const absl::string_view name = arn.substr(arn.rfind('/') + 1);
  const Group* group = state.FindGroup(name);
  if (group == nullptr || !group->spec) {
    return InvalidParameter(
        field,
        name.empty() ? "names no instance group" : "there is no instance group " + Quote(name),
        "; ", KnownGroups(state));
  }
  for (const auto& [other_name, other] : state.providers()) {
    if (!other.active() || other.group() != name) continue;
    if (!other.owner().empty() && !group->spec->picks_machines) continue;
    return EcsError(absl::StatusCode::kFailedPrecondition, "ClientException",
                    absl::StrCat(field, ": instance group ", name, " is already used by ",
                                 other.owner().empty() ? "capacity provider " + other_name
                                                       : "compute environment " + other.owner(),
                                 "; delete that first, or use another group"));
  }
  return group;
}

absl::Status CheckNewName(const State& state, const std::string& name) {
  RETURN_IF_ERROR(CheckName("name", name));
  const Provider* existing = state.FindProvider(name);
  if (IsFargate(name) || (existing != nullptr && existing->active())) {
    return EcsError(absl::StatusCode::kAlreadyExists, "ClientException",
                    absl::StrCat("name: capacity provider ", name, " already exists; ",
                                 IsFargate(name) ? "" : "update it, or ", "choose another name"));
  }
  if (existing == nullptr && state.providers().size() >= kMaxProviders) {
    return EcsError(absl::StatusCode::kFailedPrecondition, "LimitExceededException",
                    absl::StrCat("name: ", WithCommas(kMaxProviders),
                                 " names have been used, which is the limit; reuse a deleted one"));
  }
  return absl::OkStatus();
}

void ShowSettings(const Provider& provider, v1::AutoScalingGroupProvider& out) {
  out.set_auto_scaling_group_arn(provider.group_arn());
  out.set_managed_termination_protection(EnabledOrDisabled(provider.termination_protection()));
  out.set_managed_draining(EnabledOrDisabled(provider.managed_draining()));
  v1::ManagedScaling& scaling = *out.mutable_managed_scaling();
  scaling.set_status(EnabledOrDisabled(provider.managed_scaling()));
  scaling.set_target_capacity(provider.target_capacity());
  scaling.set_minimum_scaling_step_size(provider.min_step());
  scaling.set_maximum_scaling_step_size(provider.max_step());
  scaling.set_instance_warmup_period(provider.warmup_seconds());
}

// `name` names either a stored provider or one of Fargate's.
void ShowProvider(const Call& call, const std::string& name, bool with_tags,
                  v1::CapacityProvider& out) {
  out.set_capacity_provider_arn(call.arns.OfProvider(name));
  out.set_name(name);
  const Provider* provider = call.state.FindProvider(name);
  out.set_status(provider == nullptr || provider->active() ? "ACTIVE" : "INACTIVE");
  out.set_type(provider == nullptr ? name : "EC2_AUTOSCALING");
  if (provider == nullptr) return;
  ShowSettings(*provider, *out.mutable_auto_scaling_group_provider());
  if (provider->updated()) out.set_update_status("UPDATE_COMPLETE");
  if (!provider->active()) out.set_update_status("DELETE_COMPLETE");
  if (with_tags) *out.mutable_tags() = provider->tags();
  out.set_owner(provider->owner());
  ShowPool(call, *provider, *out.mutable_pool());
}

absl::Status StoreProvider(Call& call, Provider record, v1::CapacityProvider& out) {
  const std::string name = record.name();
  call.transaction.PutProvider(std::move(record));
  ShowProvider(call, name, /*with_tags=*/true, out);
  return absl::OkStatus();
}

// Returns the providers that `cluster` lists, or all active providers if `cluster` is null.
absl::btree_set<std::string> ActiveNames(const State& state, const Cluster* cluster) {
  if (cluster != nullptr) {
    const auto& listed = cluster->record.capacity_providers();
    return {listed.begin(), listed.end()};
  }
  absl::btree_set<std::string> names{"FARGATE", "FARGATE_SPOT"};
  for (const auto& [name, provider] : state.providers()) {
    if (provider.active()) names.insert(name);
  }
  return names;
}

}  // namespace

absl::Status CreateCapacityProvider(Call& call, const v1::CreateCapacityProviderRequest& request,
                                    v1::CreateCapacityProviderResponse& response) {
  RETURN_IF_ERROR(CheckNewName(call.state, request.name()));
  RETURN_IF_ERROR(CheckTags("tags", request.tags()));
  const v1::AutoScalingGroupProvider& settings = request.auto_scaling_group_provider();
  Provider record = WithDefaults();
  RETURN_IF_ERROR(ApplySettings(settings, record));
  ASSIGN_OR_RETURN(const Group* group,
                   RequireFreeGroup(call.state, settings.auto_scaling_group_arn()));
  record.set_name(request.name());
  record.set_group_arn(settings.auto_scaling_group_arn());
  record.set_group(group->name());
  *record.mutable_tags() = request.tags();
  return StoreProvider(call, std::move(record), *response.mutable_capacity_provider());
}

absl::Status UpdateCapacityProvider(Call& call, const v1::UpdateCapacityProviderRequest& request,
                                    v1::UpdateCapacityProviderResponse& response) {
  ASSIGN_OR_RETURN(const Provider* provider, RequireProvider(call.state, "name", request.name()));
  RETURN_IF_ERROR(CheckUnowned("name", *provider));
  Provider record = *provider;
  RETURN_IF_ERROR(ApplySettings(request.auto_scaling_group_provider(), record));
  record.set_updated(true);
  return StoreProvider(call, std::move(record), *response.mutable_capacity_provider());
}

absl::Status DeleteCapacityProvider(Call& call, const v1::DeleteCapacityProviderRequest& request,
                                    v1::DeleteCapacityProviderResponse& response) {
  ASSIGN_OR_RETURN(const Provider* provider,
                   RequireProvider(call.state, "capacityProvider", request.capacity_provider()));
  RETURN_IF_ERROR(CheckUnowned("capacityProvider", *provider));
  if (const Cluster* cluster = call.state.ClusterOf(*provider)) {
    const std::string users = UsersOf(call, *cluster, *provider);
    return absl::FailedPreconditionError(absl::StrCat(
        "capacityProvider: ", provider->name(), " is attached to cluster ", cluster->name(),
        users.empty() ? "" : ", and is in use by " + users, "; detach it first"));
  }
  Provider record = *provider;
  record.set_active(false);
  record.clear_tags();
  return StoreProvider(call, std::move(record), *response.mutable_capacity_provider());
}

absl::Status DescribeCapacityProviders(Call& call,
                                       const v1::DescribeCapacityProvidersRequest& request,
                                       v1::DescribeCapacityProvidersResponse& response) {
  RETURN_IF_ERROR(
      CheckCount("capacityProviders", request.capacity_providers_size(), 0, kMaxNamesPerCall));
  ASSIGN_OR_RETURN(Page page, Page::For("providers", request));
  const Cluster* cluster = nullptr;
  if (!request.cluster().empty()) {
    ASSIGN_OR_RETURN(cluster, RequireCluster(call, request.cluster()));
  }
  const bool with_tags = Includes(request, "TAGS");
  if (request.capacity_providers().empty()) {
    const absl::btree_set<std::string> names = ActiveNames(call.state, cluster);
    for (auto it = names.upper_bound(page.after()); it != names.end() && page.Admit(*it, true);
         ++it) {
      ShowProvider(call, *it, with_tags, *response.add_capacity_providers());
    }
    response.set_next_token(page.NextToken());
  }
  for (const std::string& reference : request.capacity_providers()) {
    const std::string name(NameIn(reference, "capacity-provider"));
    if (cluster != nullptr ? std::ranges::count(cluster->record.capacity_providers(), name) > 0
                           : IsFargate(name) || call.state.FindProvider(name) != nullptr) {
      ShowProvider(call, name, with_tags, *response.add_capacity_providers());
      continue;
    }
    v1::Failure& failure = *response.add_failures();
    failure.set_arn(SplitArn(reference) ? reference : call.arns.OfProvider(name));
    failure.set_reason("MISSING");
  }
  return absl::OkStatus();
}

}  // namespace berth::capacity
