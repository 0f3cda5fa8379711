#pragma once

#include "absl/strings/string_view.h"
#include "model/keys.h"

namespace berth {

// Every table's byte is in this range, also in formats to come.
inline constexpr char kFirstTableByte = '0';
inline constexpr char kLastTableByte = 'z';

// What one of its records is, such as "stopped task"; empty for a byte that is no table's. A new
// table does not compile until it is here, and then fails a test until a fixture has a row of it.
constexpr absl::string_view NameOf(Table table) {
  switch (table) {
    case Table::kMeta:
      return "identity";
    case Table::kCluster:
      return "cluster";
    case Table::kDefinition:
      return "task definition";
    case Table::kGroup:
      return "instance group";
    case Table::kInstance:
      return "instance";
    case Table::kMachine:
      return "machine";
    case Table::kProvider:
      return "capacity provider";
    case Table::kSetting:
      return "setting";
    case Table::kTask:
      return "task";
    case Table::kService:
      return "service";
    case Table::kEnvironment:
      return "compute environment";
    case Table::kJobDefinition:
      return "job definition";
    case Table::kSchedulingPolicy:
      return "scheduling policy";
    case Table::kJob:
      return "job";
    case Table::kJobOutcomes:
      return "run of outcomes";
    case Table::kJobQueue:
      return "job queue";
    case Table::kJobRun:
      return "job run";
    case Table::kShare:
      return "share";
    case Table::kAccessKey:
      return "access key";
    case Table::kFamilyOwner:
      return "family owner";
    case Table::kHostCredential:
      return "host credential";
    case Table::kJoinToken:
      return "join token";
    case Table::kSecret:
      return "secret";
    case Table::kLogTail:
      return "log tail";
    case Table::kLogTailName:
      return "log tail name";
    case Table::kArchiveTotals:
      return "shelf total";
    case Table::kFinishedChild:
      return "finished child";
    case Table::kFinishedChildName:
      return "finished child name";
    case Table::kFinishedJob:
      return "finished job";
    case Table::kFinishedJobName:
      return "finished job name";
    case Table::kEvents:
      return "run of events";
    case Table::kStoppedTask:
      return "stopped task";
    case Table::kStoppedTaskName:
      return "stopped task name";
    case Table::kIdempotencyRecord:
      return "receipt";
    case Table::kIdempotencyRecordName:
      return "receipt name";
    case Table::kFormerInstance:
      return "former instance";
    case Table::kFormerInstanceName:
      return "former instance name";
  }
  return "";
}

}  // namespace berth
