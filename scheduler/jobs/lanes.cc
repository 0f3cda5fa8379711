#include "scheduler/jobs/lanes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "scheduler/jobs/job_launches.h"

namespace berth {

Turn Lane::TurnOf(const Job& job) const {
  return {-priority, job.ordinal, rank * (Job::kMaxPriority + 1) - job.priority};
}

Lanes::Key Lanes::KeyOf(const JobNeeds& needs) {
  return {needs.record.queue(), needs.record.share(), needs.encoded};
}

absl::Status Lanes::Start() {
  for (const auto& [name, queue] : state_.jobs().queues()) {
    const JobNeeds* checked = nullptr;
    for (const JobStatus status : kJobStatuses) {
      for (const auto& [ordinal, job] : queue.jobs[status]) {
        if (std::exchange(checked, job->needs.get()) != job->needs.get()) {
          RETURN_IF_ERROR(CheckShapes(state_, placers_, job->needs->record));
        }
        Count(*job);
      }
    }
  }
  OnSetupChanged();
  return absl::OkStatus();
}

Lane* Lanes::Find(const JobNeeds& needs) {
  const auto found = lanes_.find(KeyOf(needs));
  return found == lanes_.end() ? nullptr : &found->second;
}

void Lanes::Accept(const Lane& lane, const Venue& venue, std::vector<Placement> placements) {
  const Job& job = lane.first();
  attempts_.Begin(job, job.FirstRunnable(), *state_.jobs().FindEnvironment(venue.terms.environment),
                  std::move(placements));
}

void Lanes::OnJobChanged(const Job& job) {
  if (job.ended()) return;
  Count(job);
  Rebalance(state_.jobs().QueueOf(job), job.needs->record.share());
}

void Lanes::OnStatusChanged(const Job& job, int32_t index, JobStatus before) {
  if (!IsPlaced(before) || !IsPlaced(job.StatusOf(index))) OnJobChanged(job);
}

void Lanes::Count(const Job& job) {
  const bool stopping = job.array && job.array->stop;
  const int32_t pieces = stopping ? 0 : job.Count(JobStatus::kRunnable);
  const Key key = KeyOf(*job.needs);
  auto found = lanes_.find(key);
  const bool is_new = found == lanes_.end();
  if (is_new && pieces == 0) return;
  if (is_new) found = lanes_.emplace(key, Lane{job.needs}).first;
  Lane& lane = found->second;
  const auto entry =
      lane.jobs.try_emplace(lane.jobs.end(), {-job.priority, job.ordinal}, Lane::Entry{&job});
  const int32_t change = pieces - std::exchange(entry->second.pieces, pieces);
  if (pieces == 0) lane.jobs.erase(entry);
  if (change == 0) return;
  lane.pieces += change;
  if (lane.jobs.empty()) {
    Withdraw(lane);
    lanes_.erase(found);
  } else if (is_new) {
    Furnish(lane);
  } else {
    Refresh(lane);
  }
}

void Lanes::ForEachLane(const std::string& queue, const std::string* share,
                        absl::FunctionRef<void(Lane&)> visit) {
  for (auto lane = lanes_.lower_bound({queue, share ? *share : absl::string_view(), ""});
       lane != lanes_.end() && std::get<0>(lane->first) == queue &&
       (!share || std::get<1>(lane->first) == *share);
       ++lane) {
    visit(lane->second);
  }
}

bool Lanes::CanRun(const std::string& queue, const std::string& share) {
  bool can = false;
  ForEachLane(queue, &share, [&](const Lane& lane) {
    can = can || std::ranges::any_of(lane.venues, [&](const Venue& venue) {
            if (!venue.posted) return false;
            const WaitQueue& line = placers_.For(venue.terms.cluster).waiting().QueueOf(venue.bid);
            return line.stage != WaitQueue::kShelved || line.scaled;
          });
  });
  return can;
}

// Whether computeReservation blocks the class. A share that holds nothing may use the reserve.
bool Lanes::IsReserved(const Lane& lane) const {
  const store::v1::JobNeeds& needs = lane.needs->record;
  return reserving_.contains(needs.queue()) &&
         state_.jobs().FindQueue(needs.queue())->shares.at(needs.share()).load.cpu > 0;
}

void Lanes::Rebalance(const JobQueue& queue, const std::string& share) {
  if (queue.policy == nullptr) return;
  const std::string& name = queue.name();
  const bool spent = UnreservedCpu(state_.jobs(), queue).value_or(1) <= 0;
  const bool turned = spent ? reserving_.insert(name).second : reserving_.erase(name) > 0;
  if (spent || turned) {
    ForEachLane(name, turned ? nullptr : &share, [&](Lane& lane) {
      if (lane.reserved == IsReserved(lane)) return;
      lane.reserved = !lane.reserved;
      lane.reserved ? Withdraw(lane) : Post(lane);
    });
  }
  FairShare& order = fair_shares_[name];
  const auto can_run = [&](const std::string& each) { return CanRun(name, each); };
  for (const std::string& moved : order.Update(state_, queue, share, transaction_.now(), can_run)) {
    ForEachLane(name, &moved, [&](Lane& lane) {
      lane.rank = order.RankOf(moved);
      Refresh(lane);
    });
  }
}

void Lanes::RankAgain() {
  const JobQueue* queue = state_.jobs().FindQueue(untried_.extract(untried_.begin()).value());
  if (queue != nullptr && !queue->shares.empty()) Rebalance(*queue, queue->shares.begin()->first);
}

void Lanes::OnSetupChanged() {
  const JobState& jobs = state_.jobs();
  std::erase_if(fair_shares_, [&](const auto& entry) { return !jobs.FindQueue(entry.first); });
  std::erase_if(reserving_, [&](const std::string& queue) { return !jobs.FindQueue(queue); });
  for (auto& [key, lane] : lanes_) {
    if (std::ranges::equal(TermsFor(*lane.needs), lane.venues, {}, {}, &Venue::terms)) continue;
    Withdraw(lane);
    Furnish(lane);
  }
  for (auto& [name, order] : fair_shares_) order.Expire();
  for (const auto& [name, queue] : jobs.queues()) {
    if (!queue.shares.empty()) Rebalance(queue, queue.shares.begin()->first);
  }
}

std::vector<Venue::Terms> Lanes::TermsFor(const JobNeeds& needs) const {
  const JobQueue& queue = *state_.jobs().FindQueue(needs.record.queue());
  std::vector<Venue::Terms> terms;
  for (const v1::ComputeEnvironmentOrder* entry : queue.EnvironmentsInOrder()) {
    const ComputeEnvironment& environment =
        *state_.jobs().FindEnvironment(entry->compute_environment());
    const v1::ComputeEnvironmentDetail& document = environment.document();
    const int64_t max_cpu = int64_t{document.compute_resources().maxv_cpus()} * kCpuUnitsPerVcpu;
    terms.push_back({.environment = entry->compute_environment(),
                     .cluster = environment.cluster(),
                     .enabled = document.state() == "ENABLED" && !queue.record.deleting(),
                     .too_small = document.has_compute_resources() && needs.cpu > max_cpu,
                     .priority = queue.document().priority()});
  }
  return terms;
}

// The class must have no request posted.
void Lanes::Furnish(Lane& lane) {
  const store::v1::JobNeeds& needs = lane.needs->record;
  const auto order = fair_shares_.find(needs.queue());
  lane.rank = order == fair_shares_.end() ? 0 : order->second.RankOf(needs.share());
  lane.reserved = IsReserved(lane);
  if (!needs.share().empty()) untried_.insert(needs.queue());
  lane.venues.clear();
  for (Venue::Terms& terms : TermsFor(*lane.needs)) lane.venues.push_back({std::move(terms)});
  for (Venue& venue : lane.venues) {
    lane.priority = venue.terms.priority;
    Bid& bid = venue.bid;
    for (const store::v1::JobPart& part : needs.parts()) {
      auto launch = SampleLaunch(state_, part, venue.terms.cluster, lane.priority);
      absl::StrAppend(&bid.key, part.count(), " ", launch->record.max_run_seconds(), " ",
                      launch->shape_key.size(), " ", launch->shape_key);
      bid.parts.push_back({placers_.ShapeOf(*launch), part.count()});
      bid.stand_ins.push_back({.launch = std::move(launch)});
    }
    bid.accept = [this, &lane, &venue](std::vector<Placement> placements) {
      if (!YieldsToEarlier(lane, venue)) Accept(lane, venue, std::move(placements));
    };
  }
  Refresh(lane);
  if (!lane.reserved) Post(lane);
}

// Updates the class's requests after a change to its jobs or its rank.
void Lanes::Refresh(Lane& lane) {
  const Job& first = lane.first();
  const Turn turn = lane.TurnOf(first);
  for (Venue& venue : lane.venues) {
    for (Task& stand_in : venue.bid.stand_ins) stand_in.id = {first.id.high, first.id.low};
    if (!venue.posted) {
      venue.bid.turn = turn;
      continue;
    }
    if (turn != venue.bid.turn) placers_.Requeue(venue.terms.cluster, venue.bid, turn);
    scaler_.MarkDemand(venue.terms.cluster);
  }
}

void Lanes::Post(Lane& lane) {
  for (Venue& venue : lane.venues) {
    if (!venue.open()) continue;
    venue.posted = true;
    placers_.Post(venue.terms.cluster, venue.bid);
    scaler_.MarkDemand(venue.terms.cluster);
  }
}

// A class posts a request in all its environments at once, so that it keeps its position in each.
// If a later environment offers room while an earlier one has unserved work, this serves the
// earlier one for one step and returns true, and the offer is declined. That step can start the
// class's last element, and so destroy the class.
bool Lanes::YieldsToEarlier(const Lane& lane, const Venue& venue) {
  for (const Venue* earlier = lane.venues.data(); earlier != &venue; ++earlier) {
    ClusterScheduler& cluster = placers_.For(earlier->terms.cluster);
    // Two queues can have the same environments in opposite orders.
    if (!earlier->posted || !cluster.waiting().has_work() ||
        std::ranges::count(yielding_, earlier->terms.cluster) > 0)
      continue;
    yielding_.push_back(venue.terms.cluster);
    int32_t budget = 1;
    cluster.ServeWaiting(transaction_, random_, budget);
    yielding_.pop_back();
    return true;
  }
  return false;
}

void Lanes::Withdraw(Lane& lane) {
  for (Venue& venue : lane.venues) {
    if (!std::exchange(venue.posted, false)) continue;
    placers_.Withdraw(venue.terms.cluster, venue.bid);
    scaler_.MarkDemand(venue.terms.cluster);
  }
}

}  // namespace berth
