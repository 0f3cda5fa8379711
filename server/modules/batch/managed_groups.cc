#include "server/modules/batch/managed_groups.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "server/rpc/errors.h"

namespace berth::batch {
namespace {

using absl::StrCat;

bool IsWanted(const MachineType& type, const v1::ComputeResource& resources) {
  if (resources.instance_types().empty()) return true;
  return std::ranges::any_of(resources.instance_types(), [&](const std::string& wanted) {
    return wanted == "optimal" || wanted == "default_" + type.architecture || wanted == type.name ||
           absl::StartsWith(type.name, wanted + ".");
  });
}

Provider ProviderFor(const GroupSpec& group, const v1::ComputeEnvironmentDetail& document) {
  Provider provider;
  provider.set_active(true);
  provider.set_owner(document.compute_environment_name());
  provider.set_group(group.name);
  provider.set_group_arn(group.name);
  provider.set_managed_scaling(true);
  provider.set_target_capacity(100);
  provider.set_min_step(1);
  provider.set_max_step(10'000);
  provider.set_warmup_seconds(300);
  provider.set_managed_draining(true);
  for (const MachineType& type : group.types) {
    if (IsWanted(type, document.compute_resources())) provider.add_instance_types(type.name);
  }
  return provider;
}

// Returns the provider that already uses a group which cannot be shared, or null. A group that
// picks its own machines cannot be shared, because it cannot tell two clusters' machines apart.
const Provider* OtherUserOf(const State& state, const GroupSpec& group, const std::string& owner) {
  for (const auto& [name, provider] : state.providers()) {
    if (group.picks_machines && provider.active() && provider.group() == group.name &&
        provider.owner() != owner) {
      return &provider;
    }
  }
  return nullptr;
}

std::string Choices(const State& state) {
  std::vector<std::string> choices;
  for (const auto& [name, group] : state.groups()) {
    if (!group.spec) continue;
    const std::string& type = group.spec->types.front().name;
    choices.push_back(
        type.empty() ? name
                     : StrCat(name, " (", type, group.spec->types.size() > 1 ? ", ...)" : ")"));
  }
  return choices.empty() ? "it has none, so add one under instanceGroups"
                         : "it has " + Excerpt(absl::StrJoin(choices, ", "), 500);
}

}  // namespace

absl::StatusOr<std::vector<Provider>> ChooseGroups(const State& state,
                                                   const v1::ComputeEnvironmentDetail& document) {
  const v1::ComputeResource& resources = document.compute_resources();
  absl::string_view named = TagValue(document.tags(), kGroupTag);
  if (named.empty()) named = TagValue(resources.tags(), kGroupTag);
  const std::string field = named.empty() ? "computeResources.instanceTypes" : "tags[berth:group]";
  std::vector<Provider> providers;
  const Provider* rival = nullptr;
  for (const auto& [name, group] : state.groups()) {
    if (!group.spec || !PassesFilter(named, name)) continue;
    Provider provider = ProviderFor(*group.spec, document);
    if (named.empty() && provider.instance_types().empty()) continue;
    if (provider.instance_types_size() == std::ssize(group.spec->types))
      provider.clear_instance_types();
    if (const Provider* other = OtherUserOf(state, *group.spec, provider.owner())) {
      rival = other;
    } else {
      providers.push_back(std::move(provider));
    }
  }
  if (!providers.empty()) return providers;
  if (rival != nullptr) {
    return InvalidParameter(field, "group ", rival->group(), " is used by capacity provider ",
                            rival->name(), ", and cannot be shared; use another group");
  }
  if (!named.empty()) {
    return InvalidParameter(field, "the server's config has no instance group ", Quote(named), "; ",
                            Choices(state));
  }
  return InvalidParameter(field, "no instance group of the server's config offers ",
                          Quote(absl::StrJoin(resources.instance_types(), ", ")), "; ",
                          Choices(state), ". The tag berth:group names one whatever its types");
}

void UseGroups(Transaction& transaction, const ComputeEnvironment& environment,
               std::vector<Provider> providers) {
  const State& state = transaction.state();
  store::v1::Cluster cluster = state.FindCluster(environment.cluster())->record;
  const auto former = std::move(*cluster.mutable_capacity_providers());
  cluster.clear_capacity_providers();
  for (const std::string& name : former) {
    const Provider* known = state.FindProvider(name);
    if (known == nullptr || known->owner().empty()) {
      cluster.add_capacity_providers(name);
    } else if (const auto kept = std::ranges::find(providers, known->group(), &Provider::group);
               kept != providers.end()) {
      kept->set_name(name);
    } else {
      Provider retired = *known;
      retired.set_active(false);
      transaction.PutProvider(std::move(retired));
    }
  }
  for (Provider& provider : providers) {
    if (provider.name().empty()) {
      provider.set_name(
          UnusedName(StrCat(cluster.name(), "-", provider.group()), [&](const std::string& name) {
            return state.FindProvider(name) != nullptr && state.FindProvider(name)->active();
          }));
    }
    cluster.add_capacity_providers(provider.name());
    transaction.PutProvider(std::move(provider));
  }
  cluster.set_max_cpu(int64_t{environment.document().compute_resources().maxv_cpus()} *
                      kCpuUnitsPerVcpu);
  transaction.PutCluster(std::move(cluster));
}

std::vector<std::string> GroupsOf(const State& state, const ComputeEnvironment& environment) {
  std::vector<std::string> groups;
  for (const std::string& name :
       state.FindCluster(environment.cluster())->record.capacity_providers()) {
    const Provider* provider = state.FindProvider(name);
    const Group* group = provider ? state.FindGroup(provider->group()) : nullptr;
    if (group != nullptr && group->spec) groups.push_back(group->name());
  }
  return groups;
}

}  // namespace berth::batch
