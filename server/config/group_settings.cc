#include "server/config/group_settings.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/crypto.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "codec/spelling.h"
#include "protocol/host_defaults.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

using absl::StrCat;
using config::v1::InstanceGroup;
using Catalog = std::map<std::string, MachineType, std::less<>>;

constexpr int kMaxGroups = 256;
constexpr int kMaxDeclaredTypes = 2000;
constexpr int kMaxTypesInGroup = 100;
constexpr int kMaxZones = 32;
constexpr int kMaxAttributes = 100;
constexpr int kMaxMachines = 100'000;
constexpr int kMaxAmount = 1 << 30;
constexpr int kMaxGpus = 256;
constexpr int kMaxSeconds = 30 * 86'400;
constexpr int kMaxPrice = 1'000'000;

absl::Status CheckLabel(const std::string& field, const std::string& text) {
  if (!text.empty() && IsAttributeValue(text)) return absl::OkStatus();
  return InvalidParameter(field, Quote(text), " is not valid; give 1 to 128 ASCII characters, ",
                          "with no space at either end");
}

// Returns a type with the amounts that a config may leave out.
MachineType NewType(const std::string& name) {
  MachineType type{name};
  type.capacity[Resource::kEni] = kDefaultEnis;
  return type;
}

// Overlays `type` with the fields that a Shape or an InstanceType gives.
template <typename Declared>
absl::Status ApplyShape(const std::string& field, const Declared& declared, MachineType& type) {
  if (declared.has_gpu_model()) type.gpu_model = declared.gpu_model();
  if (declared.has_architecture()) type.architecture = declared.architecture();

  if (type.capacity.cpu() == 0 && !declared.has_cpu()) {
    return InvalidParameter(field + ".cpu", "is missing; give CPU units, 1024 for each vCPU");
  }
  if (type.capacity.memory_mib() == 0 && !declared.has_memory()) {
    return InvalidParameter(field + ".memory", "is missing; give the MiB that tasks can use");
  }
  const auto apply = [&](Resource resource, const char* name, bool given, int32_t amount,
                         int32_t min, int32_t max) -> absl::Status {
    if (!given) return absl::OkStatus();
    RETURN_IF_ERROR(CheckRange(field + name, amount, min, max));
    type.capacity[resource] = amount * InfoOf(resource).scale;
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(apply(Resource::kCpu, ".cpu", declared.has_cpu(), declared.cpu(), 1, kMaxAmount));
  RETURN_IF_ERROR(
      apply(Resource::kMemory, ".memory", declared.has_memory(), declared.memory(), 1, kMaxAmount));
  RETURN_IF_ERROR(
      apply(Resource::kGpu, ".gpus", declared.has_gpus(), declared.gpus(), 0, kMaxGpus));
  RETURN_IF_ERROR(
      apply(Resource::kEni, ".enis", declared.has_enis(), declared.enis(), 0, kMaxAmount));
  if (declared.has_gpu_model()) {
    RETURN_IF_ERROR(CheckLabel(field + ".gpuModel", type.gpu_model));
    if (type.gpus() == 0) {
      return InvalidParameter(field + ".gpuModel", Quote(type.gpu_model),
                              " is given for a machine with no GPU; give gpus too");
    }
  }
  if (type.architecture != "x86_64" && type.architecture != "arm64") {
    return InvalidParameter(field + ".architecture", Quote(type.architecture),
                            " is not valid; give x86_64 or arm64");
  }
  return absl::OkStatus();
}

absl::StatusOr<Catalog> CatalogFrom(const config::v1::ServerConfig& config) {
  RETURN_IF_ERROR(CheckCount("instanceTypes", config.instance_types_size(), 0, kMaxDeclaredTypes));
  Catalog catalog;
  for (const MachineType& type : KnownMachineTypes()) catalog[type.name] = type;
  std::set<std::string> seen;
  for (const config::v1::InstanceType& declared : config.instance_types()) {
    const std::string field = StrCat("instanceTypes[", seen.size(), "]");
    const std::string& name = declared.name();
    RETURN_IF_ERROR(CheckLabel(field + ".name", name));
    if (!seen.insert(name).second) {
      return InvalidParameter(field + ".name", Quote(name), " is used twice; rename one");
    }
    MachineType& type = catalog.try_emplace(name, NewType(name)).first->second;
    RETURN_IF_ERROR(ApplyShape(field, declared, type));
    if (!declared.has_price()) continue;
    if (!(declared.price() > 0 && declared.price() <= kMaxPrice)) {
      return InvalidParameter(field + ".price", declared.price(), " is not valid; give an hour's ",
                              "price, above 0 and up to ", WithCommas(kMaxPrice));
    }
    type.price = declared.price();
  }
  return catalog;
}

absl::StatusOr<MachineType> LookUp(const std::string& field, const std::string& name,
                                   const Catalog& catalog) {
  if (const auto found = catalog.find(name); found != catalog.end()) return found->second;
  std::vector<absl::string_view> names;
  for (const auto& [known, type] : catalog) names.push_back(known);
  const NearestName nearest = FindNearestName(name, names);
  return InvalidParameter(
      field, Quote(name), " is not a known type; ",
      nearest.is_close ? StrCat("did you mean ", Quote(nearest.name), "? If not, ") : "",
      "declare it under the top-level instanceTypes");
}

absl::StatusOr<std::vector<MachineType>> TypesFrom(const std::string& field,
                                                   const InstanceGroup& config,
                                                   const Catalog& catalog) {
  const bool ways[] = {config.has_shape(), !config.instance_type().empty(),
                       !config.instance_types().empty()};
  if (std::ranges::count(ways, true) != 1) {
    return InvalidParameter(field, "give exactly one of shape, instanceType and instanceTypes, ",
                            "such as shape: {cpu: 4096, memory: 15700}");
  }
  if (config.instance_types().empty()) {
    MachineType type = NewType("");
    if (config.has_shape()) {
      RETURN_IF_ERROR(ApplyShape(field + ".shape", config.shape(), type));
    } else {
      ASSIGN_OR_RETURN(type, LookUp(field + ".instanceType", config.instance_type(), catalog));
    }
    return std::vector{std::move(type)};
  }

  RETURN_IF_ERROR(
      CheckCount(field + ".instanceTypes", config.instance_types_size(), 1, kMaxTypesInGroup));
  std::vector<MachineType> types;
  for (const std::string& name : config.instance_types()) {
    const std::string entry = StrCat(field, ".instanceTypes[", types.size(), "]");
    ASSIGN_OR_RETURN(MachineType type, LookUp(entry, name, catalog));
    if (std::ranges::count(types, name, &MachineType::name) > 0) {
      return InvalidParameter(entry, Quote(name), " is given twice; remove one");
    }
    if (!types.empty() && (type.price > 0) != (types[0].price > 0)) {
      return InvalidParameter(entry, "only one of ", Quote(name), " and ", Quote(types[0].name),
                              " has a price, so they cannot be compared; give the other a price ",
                              "under the top-level instanceTypes");
    }
    types.push_back(std::move(type));
  }
  return types;
}

absl::Status CheckDriver(const std::string& field, const InstanceGroup& config) {
  const bool exec = config.driver() == "exec";
  if (!exec && config.driver() != "aws") {
    return InvalidParameter(field + ".driver", Quote(config.driver()),
                            " is not valid; give exec or aws");
  }
  if (exec && (config.command().empty() || config.command(0).empty())) {
    return InvalidParameter(field + ".command", "is missing; give the driver's program and its ",
                            "first arguments, such as [/etc/berth/driver]");
  }
  if (exec ? config.has_aws() : !config.command().empty()) {
    return InvalidParameter(StrCat(field, exec ? ".aws" : ".command"), "the ", config.driver(),
                            " driver does not use it; leave it out");
  }
  if (!config.has_driver_timeout_seconds()) return absl::OkStatus();
  return CheckRange(field + ".driverTimeoutSeconds", config.driver_timeout_seconds(), 1, 86'400);
}

absl::StatusOr<std::string> IdentityCertificatesFrom(const std::string& field,
                                                     const InstanceGroup& config) {
  const std::string& file = config.aws().identity_certificate_file();
  if (file.empty()) return "";
  absl::StatusOr<std::string> pem = ReadTextFile(file);
  if (pem.ok() && HasCertificate(*pem)) return pem;
  return InvalidParameter(
      field + ".aws.identityCertificateFile",
      pem.ok() ? Quote(file) + " holds no PEM certificate" : pem.status().message(),
      "; save AWS's RSA certificate for the region there");
}

absl::Status ApplyZonesAndAttributes(const std::string& field, const InstanceGroup& config,
                                     GroupSpec& spec) {
  RETURN_IF_ERROR(CheckCount(field + ".zones", config.zones_size(), 0, kMaxZones));
  for (const std::string& zone : config.zones()) {
    const std::string entry = StrCat(field, ".zones[", spec.zones.size(), "]");
    RETURN_IF_ERROR(CheckLabel(entry, zone));
    if (std::ranges::count(spec.zones, zone) > 0) {
      return InvalidParameter(entry, Quote(zone), " is given twice; remove one");
    }
    spec.zones.push_back(zone);
  }

  RETURN_IF_ERROR(CheckCount(field + ".attributes", config.attributes_size(), 0, kMaxAttributes));
  spec.attributes = Attributes(config.attributes().begin(), config.attributes().end());
  for (const auto& [name, value] : spec.attributes) {
    if (!IsAttributeName(name) || !IsAttributeValue(value)) {
      return InvalidParameter(field + ".attributes", Quote(name), "=", Quote(value),
                              " is not valid; a name has 1 to 128 letters, digits and - _ . / \\, ",
                              "and a value up to 128 ASCII characters");
    }
    if (name == kZoneAttribute) {
      return InvalidParameter(field + ".attributes", name, " is set for each machine; give zones");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<GroupSpec> GroupFrom(const std::string& field, const InstanceGroup& config,
                                    const Catalog& catalog) {
  RETURN_IF_ERROR(CheckName(field + ".name", config.name()));
  RETURN_IF_ERROR(CheckDriver(field, config));
  GroupSpec spec{.name = config.name(),
                 .driver = config.driver(),
                 .picks_machines = config.driver() == "aws",
                 .min = config.min(),
                 .max = config.max(),
                 .consolidate = config.consolidate()};
  if (!config.has_max()) {
    return InvalidParameter(field + ".max", "is missing; give the most machines that it may have");
  }
  RETURN_IF_ERROR(CheckRange(field + ".max", spec.max, 0, kMaxMachines));
  RETURN_IF_ERROR(CheckRange(field + ".min", spec.min, 0, spec.max));
  ASSIGN_OR_RETURN(spec.identity_certificates, IdentityCertificatesFrom(field, config));
  ASSIGN_OR_RETURN(spec.types, TypesFrom(field, config, catalog));
  RETURN_IF_ERROR(ApplyZonesAndAttributes(field, config, spec));
  if (config.has_join_timeout_seconds()) {
    RETURN_IF_ERROR(
        CheckRange(field + ".joinTimeoutSeconds", config.join_timeout_seconds(), 1, kMaxSeconds));
    spec.join_timeout = absl::Seconds(config.join_timeout_seconds());
  }
  if (config.has_idle_seconds()) {
    RETURN_IF_ERROR(CheckRange(field + ".idleSeconds", config.idle_seconds(), 0, kMaxSeconds));
    spec.idle_time = absl::Seconds(config.idle_seconds());
  }
  return spec;
}

}  // namespace

absl::StatusOr<std::vector<GroupSpec>> GroupsFromConfig(const config::v1::ServerConfig& config) {
  RETURN_IF_ERROR(CheckCount("instanceGroups", config.instance_groups_size(), 0, kMaxGroups));
  ASSIGN_OR_RETURN(const Catalog catalog, CatalogFrom(config));
  std::vector<GroupSpec> groups;
  for (const InstanceGroup& declared : config.instance_groups()) {
    const std::string field = StrCat("instanceGroups[", groups.size(), "]");
    ASSIGN_OR_RETURN(GroupSpec spec, GroupFrom(field, declared, catalog));
    if (std::ranges::count(groups, spec.name, &GroupSpec::name) > 0) {
      return InvalidParameter(field + ".name", Quote(spec.name), " is used twice; rename one");
    }
    groups.push_back(std::move(spec));
  }
  return groups;
}

}  // namespace berth
