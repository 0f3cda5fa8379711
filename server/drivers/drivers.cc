#include "server/drivers/drivers.h"

#include <pthread.h>

#include <algorithm>
#include <system_error>
#include <thread>

#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/api/errors.h"
#include "server/drivers/aws_driver.h"
#include "server/drivers/exec_driver.h"
#include "server/listen_address.h"

namespace berth {
namespace {

constexpr absl::Duration kDefaultTimeout = absl::Minutes(2);
// This exceeds the scaler's limit on launches in flight, so that hung launches do not block a
// listing.
constexpr int kMaxThreadsPerGroup = 64;

}  // namespace

absl::StatusOr<std::unique_ptr<Drivers>> Drivers::Create(const config::v1::ServerConfig& config,
                                                         const std::string& region,
                                                         Deliver deliver) {
  std::unique_ptr<Drivers> drivers(new Drivers(std::move(deliver)));
  drivers->server_ = config.advertise_address();
  if (!drivers->server_.empty()) {
    for (const absl::string_view address : absl::StrSplit(drivers->server_, ',')) {
      RETURN_IF_ERROR(CheckDialable("advertiseAddress", address, "10.0.0.2:7400"));
    }
  }
  std::map<std::string, std::string> owners;
  for (const config::v1::InstanceGroup& group : config.instance_groups()) {
    const std::string field = absl::StrCat("instanceGroups[", drivers->lanes_.size(), "]");
    Lane& lane = drivers->lanes_[group.name()];
    lane.timeout = group.has_driver_timeout_seconds()
                       ? absl::Seconds(group.driver_timeout_seconds())
                       : kDefaultTimeout;
    if (group.driver() == "exec") {
      ASSIGN_OR_RETURN(lane.driver, NewExecDriver(field, group));
      continue;
    }
    ASSIGN_OR_RETURN(AwsTarget target, AwsTargetOf(field, group, region));
    const auto [owner, fresh] = owners.emplace(
        absl::StrCat(target.endpoint, " ", target.region, " ", target.group), group.name());
    if (!fresh) {
      return InvalidParameter(field + ".aws.autoScalingGroup", Quote(target.group),
                              " already belongs to group ", owner->second, "; give each its own");
    }
    lane.driver = NewAwsDriver(std::move(target));
  }
  return drivers;
}

Drivers::~Drivers() {
  Halt();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] {
    return std::ranges::all_of(lanes_, [](const auto& lane) { return lane.second.threads == 0; });
  });
}

void Drivers::Halt() {
  const std::lock_guard lock(mutex_);
  stop_.request_stop();
  changed_.notify_all();
}

void Drivers::Open(const std::string& listen_address) {
  const std::string address = Dialable(listen_address);
  if (address != listen_address && server_.empty() && !lanes_.empty()) {
    Log(LogLevel::kInfo, "drivers are given this host's name; advertiseAddress gives another",
        {{"server", address}});
  }
  Open([address]() -> absl::StatusOr<std::string> { return address; });
}

void Drivers::Open(Permit permit) {
  const std::lock_guard lock(mutex_);
  permit_ = std::move(permit);
  changed_.notify_all();
}

void Drivers::Start(DriverCall call) {
  DriverResult refusal{.call = call.id};
  const auto found = lanes_.find(call.group);
  if (found == lanes_.end()) {
    refusal.status = absl::NotFoundError("the server's config has no group " + Quote(call.group));
    return deliver_(std::move(refusal));
  }
  Lane& lane = found->second;
  std::unique_lock lock(mutex_);
  try {
    if (lane.threads < kMaxThreadsPerGroup) {
      std::thread([this, &lane] { Serve(lane); }).detach();
      ++lane.threads;
    }
    lane.waiting.push_back(std::move(call));
  } catch (const std::system_error& error) {
    lock.unlock();
    refusal.status =
        absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
    deliver_(std::move(refusal));
  }
}

void Drivers::Serve(Lane& lane) {
  pthread_setname_np(pthread_self(), "berth-driver");
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return permit_ != nullptr || stop_.stop_requested(); });
  while (!lane.waiting.empty() && !stop_.stop_requested()) {
    const DriverCall call = std::move(lane.waiting.front());
    lane.waiting.pop_front();
    lock.unlock();
    DriverResult result{.call = call.id};
    const absl::StatusOr<std::string> servers = permit_();
    result.status = servers.ok()
                        ? lane.driver->Run(call, server_.empty() ? *servers : server_,
                                           Patience(lane.timeout, stop_.get_token()), result)
                        : servers.status();
    if (!stop_.stop_requested()) deliver_(std::move(result));
    lock.lock();
  }
  --lane.threads;
  changed_.notify_all();
}

}  // namespace berth
