#pragma once

#include <string>

#include "berth/store/v1/network.pb.h"
#include "berth/store/v1/records.pb.h"
#include "model/instance.h"
#include "model/instance_group.h"
#include "model/table.h"
#include "model/task.h"

// The tables that State is loaded from, and those that its records are archived in.
namespace berth {

template <>
struct Codec<Task> {
  static std::string Encode(const Task& task);
  static absl::StatusOr<Task> Decode(const State& state, absl::string_view bytes);
};

template <>
struct Codec<Instance> {
  static std::string Encode(const Instance& instance);
  static absl::StatusOr<Instance> Decode(const State& state, absl::string_view bytes);
};

// This table has one record.
inline constexpr Table<store::v1::Meta> kMetaTable({.id = 'a', .name = "identity"},
                                                   [](const auto&) { return std::string(); });

inline constexpr Table<store::v1::Cluster> kClusterTable({.id = 'c', .name = "cluster"},
                                                         [](const auto& cluster) {
                                                           return cluster.name();
                                                         });

inline constexpr Table<store::v1::Definition> kDefinitionTable(
    {.id = 'd', .name = "task definition"}, [](const auto& record) {
      return Joined(record.document().family(), BigEndian(record.document().revision()));
    });

inline constexpr Table<Instance> kInstanceTable({.id = 'i', .name = "instance"},
                                                [](const auto& instance) {
                                                  return BigEndian(instance.ordinal);
                                                });

inline constexpr Table<store::v1::Setting> kSettingTable({.id = 's', .name = "setting"},
                                                         [](const auto& setting) {
                                                           return Joined(setting.name(),
                                                                         setting.principal());
                                                         });

inline constexpr Table<Task> kTaskTable({.id = 't', .name = "task"},
                                        [](const auto& task) { return BigEndian(task.ordinal); });

inline constexpr Table<store::v1::Service> kServiceTable(
    {.id = 'v', .name = "service"}, [](const auto& record) {
      return Joined(record.document().cluster(), record.document().service_name());
    });

inline std::string ServiceEventKey(absl::string_view cluster, absl::string_view service,
                                   uint64_t number) {
  return Joined(Joined(cluster, service), BigEndian(number));
}
inline constexpr Table<store::v1::StoredServiceEvent> kServiceEventTable(
    {.id = 'y', .name = "service event"},
    [](const auto& row) { return ServiceEventKey(row.cluster(), row.service(), row.number()); });
inline constexpr Table<Provider> kProviderTable({.id = 'p', .name = "capacity provider"},
                                                [](const auto& provider) {
                                                  return provider.name();
                                                });

inline constexpr Table<store::v1::Group> kGroupTable({.id = 'g', .name = "instance group"},
                                                     [](const auto& group) {
                                                       return group.name();
                                                     });

inline constexpr Table<Machine> kMachineTable({.id = 'm', .name = "machine"},
                                              [](const auto& machine) { return machine.id(); });

inline constexpr Table<store::v1::SecurityGroup> kSecurityGroupTable(
    {.id = 'b', .name = "security group"}, [](const auto& group) { return group.id(); });

// A stopped task is numbered by its stop ordinal, named by its id, and labelled by ArchiveLabelsOf.
inline constexpr Table<Task> kStoppedTaskTable(
    {.id = 'H', .name = "stopped task", .archived = true, .index_id = 'I', .labels_id = 'F'});

// A deregistered instance is named by its id.
inline constexpr Table<Instance> kFormerInstanceTable(
    {.id = 'R', .name = "former instance", .archived = true, .index_id = 'S'});

}  // namespace berth
