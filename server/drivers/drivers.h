#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "berth/config/v1/config.pb.h"
#include "server/drivers/group_driver.h"
#include "server/drivers/instance_driver.h"

namespace berth {

// The real drivers of the config's groups. Each group has its own threads and its own queue, so a
// slow one holds up no other. Any thread may use this object.
class Drivers final : public InstanceDriver {
 public:
  // Runs on any thread.
  using Deliver = std::function<void(DriverResult)>;

  // `config` has passed Settings::FromConfig, and `region` is the server's. This checks the rest.
  static absl::StatusOr<std::unique_ptr<Drivers>> Create(const config::v1::ServerConfig& config,
                                                         const std::string& region,
                                                         Deliver deliver);
  // Gives up the calls that are under way, with no result. Machines are left as they are.
  ~Drivers() override;

  // Calls wait until this says where gRPC listens.
  void Open(const std::string& listen_address);
  // The same, for a leader. `permit` runs before each call, and gives the addresses that machines
  // are to dial, or the reason why the call must not be made.
  using Permit = std::function<absl::StatusOr<std::string>()>;
  void Open(Permit permit);

  // Gives up the calls that are under way, with no result, and makes no more.
  void Halt();

  void Start(DriverCall call) override;

 private:
  struct Lane {
    std::unique_ptr<GroupDriver> driver;
    absl::Duration timeout;
    std::deque<DriverCall> waiting;  // The scaler bounds the calls that it has in flight.
    int threads = 0;
  };

  explicit Drivers(Deliver deliver) : deliver_(std::move(deliver)) {}
  void Serve(Lane& lane);

  const Deliver deliver_;
  std::map<std::string, Lane> lanes_;  // By group.
  std::stop_source stop_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string server_;  // The config's advertiseAddress.
  Permit permit_;       // Constant once it is set.
};

}  // namespace berth
