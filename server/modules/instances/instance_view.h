#pragma once

#include <google/protobuf/timestamp.pb.h>

#include "berth/v1/container_instance.pb.h"
#include "berth/v1/explanation.pb.h"
#include "berth/v1/task.pb.h"
#include "model/instance.h"
#include "model/task.h"
#include "scheduler/placement/fit/diagnosis.h"
#include "server/rpc/arns.h"

// Converts records to the API's messages.
namespace berth {

inline void SetTime(absl::Time time, google::protobuf::Timestamp& out) {
  const int64_t micros = absl::ToUnixMicros(time);
  out.set_seconds(micros / 1'000'000);
  out.set_nanos(static_cast<int32_t>(micros % 1'000'000) * 1000);
}

void ShowTask(const Arns& arns, const Task& task, bool with_tags, v1::Task& out);
// The AWS protocol has no Explain, so there a waiting task gives its reason in its containers.
void ShowWhyWaiting(const std::string& summary, v1::Task& out);

// Returns ACTIVE, DRAINING or INACTIVE.
const char* StatusOf(const Instance& instance);

// Shows what the instance's record holds, without its tags and health.
void ShowInstanceRecord(const Arns& arns, const Instance& instance, v1::ContainerInstance& out);
// Shows the instance's record, and the resources that its tasks leave free.
void ShowInstance(const Arns& arns, const Instance& instance, v1::ContainerInstance& out);
void ShowInstanceHealth(const Instance& instance, v1::ContainerInstanceHealthStatus& out);

void ShowDiagnosis(const Arns& arns, absl::string_view cluster, const Diagnosis& diagnosis,
                   v1::Explanation& out);

}  // namespace berth
