#pragma once

#include <initializer_list>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "berth/v1/container_instance.pb.h"
#include "berth/v1/instance_group.pb.h"
#include "berth/v1/service.pb.h"
#include "berth/v1/task.pb.h"
#include "berth/v1/task_definition.pb.h"

// These format the API's values for a terminal. Only the Render functions escape control characters
// in their result.
namespace berth::cli {

// Returns the part after an ARN's last "/": an id, a name or "family:revision".
std::string NameFromArn(absl::string_view arn);

// Returns the first characters of the id in an ARN. Every command accepts them in place of the id.
std::string ShortId(absl::string_view arn);

// "2025-03-01 14:05:09", in local time; empty for a time that is not set.
std::string LocalTime(const google::protobuf::Timestamp& time);

// "2m10s": how long ago; empty for a time that is not set.
std::string Age(const google::protobuf::Timestamp& time);

// "1,024" or "0.25".
std::string FormatAmount(double amount);

// Returns "3 running, 1 stopping", leaving out counts of 0, or "none" if all are 0.
std::string FormatCounts(std::initializer_list<std::pair<int64_t, const char*>> counts);

// "2 busy, 1 coming; the target is 3".
std::string FormatMachines(const v1::MachinePool& pool);

// "team=ml, tier=2".
std::string FormatTags(const google::protobuf::RepeatedPtrField<v1::Tag>& tags);

// "Task train:4 (7f3a91c2)".
std::string Title(const v1::Task& task);

// "gpu-host-3 (5c1e09f2)".
std::string Title(const v1::ContainerInstance& instance);

// Returns the task's last status, with two exceptions: STOPPING once a stop was requested and the
// task is past DEACTIVATING, and UNREACHABLE while its host is lost.
std::string DisplayState(const v1::Task& task);

// Returns ACTIVE, CORDONED, SET_ASIDE, DRAINING or DRAINED while the agent is heard, SILENT,
// DISCONNECTED or LOST while it is not, and INACTIVE once the instance is deregistered.
std::string DisplayState(const v1::ContainerInstance& instance);

// Returns STEADY, DEGRADED, FLAPPING, DEPLOYING or FAILED, and after a deletion DELETING and then
// DELETED.
std::string DisplayState(const v1::Service& service);

// Returns the essential container whose exit ended the task, or null if none has an exit code.
const v1::Container* ContainerThatEndedTask(const v1::Task& task);

// Says why a task is stopping or has stopped, with its exit code. It is empty for any other task.
std::string FormatEnd(const v1::Task& task);

// Returns a warning line for each field of a definition that does not act as it does in ECS.
std::string RenderNotes(const google::protobuf::RepeatedPtrField<v1::DefinitionNote>& notes);

// Lays out the summary, the blockers, the failed checks, the nearest miss, the finding for each
// group, the timeline and the remedy. If `task` is given, the text begins with its name.
std::string RenderExplanation(const v1::Explanation& explanation, const v1::Task* task = nullptr);

}  // namespace berth::cli
