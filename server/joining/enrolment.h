#pragma once

#include <optional>
#include <string>

#include "berth/agent/v1/messages.pb.h"
#include "server/api/access_rule.h"
#include "server/joining/host_records.h"
#include "server/joining/join_tokens.h"

namespace berth {

class Scaler;
struct Settings;

// Whether the sender of a Hello may be the instance that it names, and on what grounds.
struct Admittance {
  enum Grounds {
    kOpenServer,
    kMembership,  // It has joined before.
    // With the rest it joins, or comes back after its credential has expired.
    kToken,
    kMachineToken,
    kOwnHostToken,
    kAccessKey,
  };

  std::optional<agent::v1::Dismissal> refusal;
  Grounds grounds = kOpenServer;
  const JoinTokens::Record* token = nullptr;
  std::string key_digest;
  absl::Time renew_at = absl::InfinitePast();  // When it is due a new credential.
};

// Who may be an instance, on the engine's thread.
//
// An agent chooses a random key along with its instance id. A token binds the two, once, and the
// server answers with a signed credential that it renews from then on. So a token is no way into
// another host's instance, and a reconnection costs a hash and a signature, and writes nothing.
class Enrolment {
 public:
  Enrolment(Transaction& transaction, Scaler& scaler, Security& security, const Settings& settings);

  absl::Status Load(const StoreReader& store);

  // Stores nothing, and spends no token.
  Admittance Judge(const Caller& caller, const agent::v1::Hello& hello);
  // Records the outcome of a Hello: its refusal, or that its instance has been registered.
  void Conclude(const CallerPtr& caller, const agent::v1::Hello& hello,
                const Admittance& admittance);

  // For an instance that was admitted to a secured server. It stores nothing.
  std::string NewCredential(const Instance& instance);
  absl::Duration renewal_period() const;

  // For the driver that launches the machine.
  std::string MachineToken(const std::string& cluster, const std::string& machine);
  // For an agent within the server's own process, until that ends.
  std::string OwnHostToken() const;

  JoinTokens& tokens() { return tokens_; }
  const std::string& advertise_address() const { return advertise_address_; }

 private:
  class Judgement;

  Transaction& transaction_;
  const State& state_;
  Scaler& scaler_;
  Security& security_;
  const absl::Duration lifetime_;
  const std::string advertise_address_;
  const std::string own_host_proof_;
  Signer signer_{security_};
  JoinTokens tokens_{transaction_, signer_};
  HostRecords hosts_{transaction_, lifetime_};
};

// The ids of the tokens that have no record.
inline constexpr absl::string_view kMachineTokenId = "machine";
inline constexpr absl::string_view kOwnHostTokenId = "own";

}  // namespace berth
