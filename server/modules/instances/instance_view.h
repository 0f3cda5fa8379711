#pragma once

#include "berth/v1/backup.pb.h"
#include "berth/v1/container_instance.pb.h"
#include "model/instance.h"
#include "server/rpc/arns.h"

// Turns instances into the messages of the API.
namespace berth::instances {

// Returns ACTIVE, DRAINING or INACTIVE.
const char* StatusOf(const Instance& instance);

// Shows what the instance's record holds, without its tags and health.
void ShowInstanceRecord(const Arns& arns, const Instance& instance, v1::ContainerInstance& out);
// Shows the instance's record, and the resources that its tasks leave free.
void ShowInstance(const Arns& arns, const Instance& instance, v1::ContainerInstance& out);
void ShowInstanceHealth(const Instance& instance, v1::ContainerInstanceHealthStatus& out);

void ShowUnknownTask(TaskId id, const UnknownTask& task, v1::UnknownTask& out);

}  // namespace berth::instances
