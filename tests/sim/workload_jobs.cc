// The members of Workload that submit and end jobs.

#include "absl/strings/str_join.h"
#include "berth/v1/job.pb.h"
#include "model/job_spec.h"
#include "server/modules/batch/batch_lookup.h"
#include "tests/sim/workload.h"
#include "tests/support/requests.h"

namespace berth::sim {
namespace {

using absl::StrCat;
using google::protobuf::Message;

std::string JobIdIn(const Message& response) {
  return static_cast<const v1::SubmitJobResponse&>(response).job_id();
}

// Returns the postcondition that a call created this job, and no other of its name.
Client::Postcondition IsTheOnlyJob(const std::string& id, const std::string& name) {
  return [id, name](Call& call) {
    for (const auto& [other, job] : call.state.jobs().jobs()) {
      if (JobRef{other}.ToString() != id &&
          JobSpec::Of(call.state.jobs(), *job).request().job_name() == name)
        return false;
    }
    return batch::FindJob(call, id).value().has_value();
  };
}

}  // namespace

void Workload::SetUpJobs() {
  const std::string site = "computeEnvironmentOrder: [{order: 0, computeEnvironment: site}]";
  SendUnchecked("CreateComputeEnvironment",
                "computeEnvironmentName: site, type: UNMANAGED, tags: {'berth:cluster': default}");
  SendUnchecked("CreateSchedulingPolicy", "name: fair, fairsharePolicy: {}");
  SendUnchecked("CreateJobQueue", "jobQueueName: main, priority: 1, " + site);
  SendUnchecked("CreateJobQueue",
                "jobQueueName: fair, priority: 0, schedulingPolicyArn: fair, " + site);
  SendUnchecked(
      "RegisterJobDefinition",
      "jobDefinitionName: one, type: container, containerProperties: {image: work, vcpus: 1, "
      "memory: 256}");
  SendUnchecked(
      "RegisterJobDefinition",
      StrCat("jobDefinitionName: nodes, type: multinode, nodeProperties: {numNodes: 2, mainNode: "
             "0, nodeRangeProperties: [{targetNodes: '0:', container: {image: work, vcpus: 1, "
             "memory: 256, ",
             Behaviour(/*finite=*/true), "}}]}"));
  actions_.insert(actions_.end(), 4, &Workload::SubmitJob);
  actions_.push_back(&Workload::RepeatSubmission);
  actions_.push_back(&Workload::EndJob);
}

void Workload::SubmitJob() {
  const std::string name = StrCat("job-", ++serial_);
  const int tries = 1 + rng_.Below(3);
  std::vector<std::string> fields{
      "jobName: " + name, "clientToken: " + name, Tries(tries),
      StrCat("jobQueue: ",
             rng_.OneOf({"main", "main", "fair, shareIdentifier: a", "fair, shareIdentifier: b"}))};
  const int kind = rng_.Below(5);
  const int size = kind == 0 ? 3 : 0;
  if (size > 0) fields.push_back(ArrayOf(size));
  if (kind == 1) {
    fields.push_back(
        StrCat("jobDefinition: nodes, nodeOverrides: {nodePropertyOverrides: [{targetNodes: '0:', "
               "containerOverrides: {environment: [{name: TRIES, value: '",
               tries, "'}]}}]}"));
  } else {
    const char* amounts = rng_.OneOf({"VCPU=1", "VCPU=1", "VCPU=2", "VCPU=1 GPU=1"});
    fields.push_back(StrCat("jobDefinition: one, containerOverrides: {", Needs(amounts), ", ",
                            Behaviour(/*finite=*/true, StrCat(" TRIES=", tries)), "}"));
  }
  if (rng_.OneIn(3)) fields.push_back(TimeLimit(20 + rng_.Below(80)));
  if (size > 0 && rng_.OneIn(2)) {
    fields.push_back(DependsOn("", "SEQUENTIAL"));
  } else if (!jobs_.empty() && rng_.OneIn(3)) {
    const auto& [other, its_size] = rng_.Among(jobs_);
    fields.push_back(DependsOn(other, size > 0 && its_size > 0 ? "N_TO_N" : ""));
  }
  submissions_.push_back({name, "SubmitJob", absl::StrJoin(fields, ", "),
                          [this, size, name](const Message& response) {
                            jobs_[JobIdIn(response)] = size;
                            return IsTheOnlyJob(JobIdIn(response), name);
                          },
                          JobIdIn});
  client_.Send(submissions_.back());
}

void Workload::RepeatSubmission() {
  if (!submissions_.empty()) client_.Send(rng_.Among(submissions_));
}

std::vector<std::string> Workload::JobsAndChildren() const {
  std::vector<std::string> ids;
  for (const auto& [id, size] : jobs_) {
    if (size == 0) ids.push_back(id);
    for (int child = 0; child < size; ++child) ids.push_back(StrCat(id, ":", child));
  }
  return ids;
}

bool Workload::WasEnded(const std::string& id) const {
  return ended_jobs_.contains(id) || ended_jobs_.contains(id.substr(0, id.find(':')));
}

void Workload::EndJob() {
  if (jobs_.empty()) return;
  const auto& [job, size] = rng_.Among(jobs_);
  const std::string id = size > 0 && rng_.OneIn(2) ? StrCat(job, ":", rng_.Below(size)) : job;
  ended_jobs_.insert(id);
  const bool terminates = rng_.OneIn(2);
  client_.Send(
      {"end " + id, terminates ? "TerminateJob" : "CancelJob",
       "reason: enough, jobId: '" + id + "'", [=](const Message&) -> Client::Postcondition {
         if (!terminates) return nullptr;
         // Every part of the job that has not ended is being stopped, and will not be
         // retried.
         return [id](Call& call) {
           const std::optional<batch::FoundJob> found = batch::FindJob(call, id).value();
           if (!found) return false;
           const Job& whole = *found->job;
           for (int32_t index = 0; index < whole.size(); ++index) {
             if (found->ref.child.value_or(index) == index && !HasEnded(whole.StatusOf(index)) &&
                 call.state.jobs().FindStop(whole, index) == nullptr) {
               return false;
             }
           }
           return true;
         };
       }});
}

}  // namespace berth::sim
