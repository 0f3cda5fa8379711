#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "codec/document.h"
#include "server/audit/audited_endpoint.h"
#include "server/auth/authenticator.h"
#include "server/engine/engine.h"
#include "tests/support/memory_store.h"
#include "tests/support/test_engine.h"

namespace berth {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

MATCHER_P(IsDenied, words, "") {
  return absl::IsPermissionDenied(arg) && arg.message().find(words) != absl::string_view::npos;
}

struct ScratchFolder {
  ScratchFolder() {
    std::string name = testing::TempDir() + "access-XXXXXX";
    path = mkdtemp(name.data());
  }
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::filesystem::path path;
};

struct RecordingAuditLog : AuditLog {
  void Record(AuditEntry entry) override { entries.push_back(std::move(entry)); }
  bool backlogged() const override { return full; }

  std::vector<AuditEntry> entries;
  bool full = false;
};

struct CountingPeer : StreamPeer {
  void Send(const google::protobuf::Message& /*message*/) override { ++received; }
  void Close(const absl::Status& status) override { closed = closed.value_or(status); }

  int received = 0;
  std::optional<absl::Status> closed;
};

// The real engine behind the real authenticator and audit, with no hosts. Requests are written as
// the inside of a YAML map.
class SecuredEngine : private Endpoint, private InstanceDriver {
 public:
  struct Outcome {
    absl::Status status = absl::DeadlineExceededError("no answer");
    MessagePtr response;

    std::string text() const { return response ? response->ShortDebugString() : ""; }
    // Of the first field of this name, at any depth.
    std::string Field(const std::string& name) const {
      const std::string all = " " + text();
      const size_t start = all.find(" " + name + ": \"");
      if (start == std::string::npos) return "";
      const size_t value = start + name.size() + 4;
      return all.substr(value, all.find('"', value) - value);
    }
  };

  // With `admin_key`, the server is closed from the start.
  explicit SecuredEngine(std::optional<KeyPair> admin_key = KeyPair::Generate()) {
    ConfigureLog(LogLevel::kError, LogFormat::kLogfmt);
    security->admin_key = std::move(admin_key);
    security->audit = audit;
    EXPECT_EQ(Restart(), absl::OkStatus());
    if (security->admin_key) admin = Identify(*security->admin_key).value();
  }

  absl::Status Restart() {
    engine_.reset();
    disk.Crash();
    TestSettings settings;
    settings.security = security;
    settings.host_access = host_access;
    auto opened = OpenEngine(settings, disk, disk, *this, Random(++starts_), ClocksAt(now_));
    if (!opened.ok()) return opened.status();
    engine_ = *std::move(opened);
    Settle();
    return absl::OkStatus();
  }

  absl::StatusOr<CallerPtr> Identify(const KeyPair& pair) const {
    return authenticator.Identify("Bearer " + pair.id + ":" + pair.secret, "10.0.0.9:1", false);
  }

  KeyPair MakePair(const std::string& fields) {
    const Outcome made = Must("CreateAccessKey", fields);
    return {made.Field("id"), made.Field("secret")};
  }

  CallerPtr MakeKey(const std::string& fields) {
    return Identify(MakePair(absl::StrCat("name: key-", ++keys_, ", ", fields))).value();
  }

  Outcome Ask(const CallerPtr& caller, const std::string& method, const std::string& request = "") {
    const Method& entry = *FindMethod(method);
    auto outcome = std::make_shared<Outcome>();
    audited_.Submit(entry, Wire::kGrpc, caller, Parsed(*entry.request_prototype, request),
                    [outcome](absl::StatusOr<MessagePtr> result) {
                      outcome->status = result.status();
                      if (!result.ok()) return;
                      // As on a wire, since a reply may hold fields that are already encoded.
                      outcome->response = *std::move(result);
                      outcome->response->ParseFromString(outcome->response->SerializeAsString());
                    });
    return std::move(*outcome);
  }

  absl::Status Try(const CallerPtr& caller, const std::string& method,
                   const std::string& request = "") {
    return Ask(caller, method, request).status;
  }

  Outcome Must(const std::string& method, const std::string& request = "") {
    Outcome outcome = Ask(admin, method, request);
    EXPECT_EQ(outcome.status, absl::OkStatus()) << method << " " << request;
    return outcome;
  }

  std::shared_ptr<CountingPeer> Open(const CallerPtr& caller, const StreamMethod* method,
                                     const std::string& request = "") {
    auto peer = std::make_shared<CountingPeer>();
    Say(peer, caller, method, request);
    return peer;
  }

  void Say(const StreamPeerPtr& peer, const CallerPtr& caller, const StreamMethod* method,
           const std::string& request) {
    Turn([&] {
      engine_->Deliver({method, StreamEvent::kMessage, peer,
                        Parsed(*method->request_prototype, request), caller});
    });
  }

  void Turn(const std::function<void()>& command) {
    engine_->BeginTurn(ClocksAt(now_ += absl::Milliseconds(1)));
    command();
    EXPECT_EQ(engine_->EndTurn(), absl::OkStatus());
    Settle();
  }

  Engine& engine() { return *engine_; }

  MemoryStore disk;
  HostAccess host_access;  // It takes effect at the next Restart.
  bool disk_syncs = true;
  const std::shared_ptr<RecordingAuditLog> audit = std::make_shared<RecordingAuditLog>();
  const std::shared_ptr<SecurityContext> security = std::make_shared<SecurityContext>();
  const Authenticator authenticator{*security};
  CallerPtr admin = Caller::Anyone();

 private:
  static MessagePtr Parsed(const google::protobuf::Message& prototype, const std::string& inside) {
    MessagePtr message(prototype.New());
    EXPECT_EQ(ParseDocument("--- {" + inside + "}", *message), absl::OkStatus()) << inside;
    return message;
  }

  void Settle() {
    while (disk_syncs) {
      engine_->OnDurable(disk.Sync());
      if (engine_->TimeToNextTurn(ClocksAt(now_)) > absl::ZeroDuration()) return;
      engine_->BeginTurn(ClocksAt(now_ += absl::Milliseconds(1)));
      ASSERT_EQ(engine_->EndTurn(), absl::OkStatus());
    }
  }

  void Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
              Reply reply) override {
    Turn([&] { engine_->Submit(method, wire, *request, std::move(reply), caller); });
  }
  void CountRefusal(const Method*, Wire, absl::StatusCode) override {}
  void Start(DriverCall /*call*/) override {}

  AuditedEndpoint audited_{*this, *audit};
  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  int starts_ = 0;
  int keys_ = 0;
  std::unique_ptr<Engine> engine_;
};

// A task definition's fields, with one container.
inline std::string TaskFields(const std::string& family, const std::string& container = "",
                              const std::string& task = "") {
  return absl::StrCat("family: ", family, ", containerDefinitions: [{name: app, image: busybox, ",
                      "memory: 64, ", container, "}], ", task);
}

inline std::string JobFields(const std::string& name, const std::string& container = "") {
  return absl::StrCat("jobDefinitionName: ", name, ", type: container, containerProperties: ",
                      "{image: busybox, vcpus: 1, memory: 64, ", container, "}");
}

// A cluster, with an environment and a queue of the same name.
inline void AddSite(SecuredEngine& server, const std::string& name) {
  server.Must("CreateCluster", "clusterName: " + name);
  server.Must("CreateComputeEnvironment",
              absl::StrCat("computeEnvironmentName: ", name,
                           ", type: UNMANAGED, tags: {'berth:cluster': ", name, "}"));
  server.Must(
      "CreateJobQueue",
      absl::StrCat("jobQueueName: ", name, ", priority: 1, ",
                   "computeEnvironmentOrder: [{order: 1, computeEnvironment: ", name, "}]"));
}

// So that a task exists though there is no host.
inline constexpr char kWaits[] = "wait: {deadlineSeconds: 3600}";

}  // namespace berth
