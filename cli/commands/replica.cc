// `berth store detach` and `berth store forget`, which go to etcd and not to a server.

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "codec/document.h"
#include "server/ha/etcd_client.h"
#include "storage/data_folder.h"
#include "storage/replication/detach.h"
#include "storage/rocks_store.h"

namespace berth::cli {
namespace {

Parameter EtcdConfigFlag() {
  return {.name = "--config", .value = "FILE", .help = "The servers' config, which names etcd"};
}

absl::StatusOr<EtcdSettings> EtcdSettingsFor(const Arguments& arguments) {
  const std::string file = arguments.Text("--config");
  config::v1::ServerConfig config;
  RETURN_IF_ERROR(ReadDocument(file, config));
  if (!config.has_etcd()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--config: ", Quote(file), " has no `etcd`; give the config that the servers ran with"));
  }
  return EtcdSettings::FromConfig(config.etcd());
}

// Unlike a server, this fails if the folder has no store, and does not create one.
absl::StatusOr<std::unique_ptr<RocksStore>> OpenExistingStore(const std::string& folder) {
  const absl::Status found = DataFolder::Inspect(folder).status();
  if (absl::IsNotFound(found)) return found;
  return RocksStore::Open(folder);
}

absl::StatusOr<Detached> DetachFolder(const Arguments& arguments, const std::string& folder) {
  if (arguments.Has("--without-etcd")) {
    ASSIGN_OR_RETURN(const std::unique_ptr<RocksStore> store, OpenExistingStore(folder));
    return DetachWithoutLog(*store, absl::Now(), arguments.Has("--hold"));
  }
  if (!arguments.Has("--config")) {
    return absl::InvalidArgumentError(
        "give --config FILE, or --without-etcd if etcd's data is lost");
  }
  ASSIGN_OR_RETURN(const EtcdSettings settings, EtcdSettingsFor(arguments));
  ASSIGN_OR_RETURN(const std::unique_ptr<RocksStore> store, OpenExistingStore(folder));
  const std::unique_ptr<EtcdClient> etcd = EtcdClient::Create(settings);
  absl::StatusOr<Detached> detached = Detach(*store, EtcdLog(*etcd, settings.prefix));
  if (!absl::IsUnavailable(detached.status())) return detached;
  return absl::UnavailableError(
      absl::StrCat(detached.status().message(), "; run this again when etcd is back"));
}

CommandResult DetachStore(const Arguments& arguments) {
  const std::string folder = arguments.Text("--data-dir");
  if (folder.empty()) return absl::InvalidArgumentError("--data-dir: \"\" is not a folder");
  ConfigureLog(LogLevel::kError, LogFormat::kLogfmt);
  ASSIGN_OR_RETURN(const Detached detached, DetachFolder(arguments, folder));
  if (arguments.Text("--output") == "json") {
    Print(absl::StrFormat(R"({"wasReplica": %s, "commit": %d, "applied": %d})"
                          "\n",
                          detached.was_replica ? "true" : "false", detached.commit,
                          detached.applied));
  } else if (detached.was_replica) {
    PrintLine("Detached the store in ", folder, " at commit ", detached.commit, ".");
  } else {
    PrintLine("The store in ", folder, " is already a single server's.");
  }
  if (!detached.was_replica) return kSuccess;
  if (arguments.Has("--without-etcd")) {
    PrintNote(
        "The cluster's latest commits may be missing, so it counts as restored from a backup.");
    PrintRestoreAdvice(detached.cordoned, arguments.Has("--hold"));
  } else {
    PrintNote(
        "It has every commit, and the log is gone from etcd. Start its server without `etcd` in ",
        "the config, or with it to start a new log.");
  }
  PrintNote("The other servers' stores must not be used again.");
  return kSuccess;
}

CommandResult ForgetReplica(const Arguments& arguments) {
  const std::string address = arguments.Text("ADDRESS");
  ASSIGN_OR_RETURN(const EtcdSettings settings, EtcdSettingsFor(arguments));
  ConfigureLog(LogLevel::kError, LogFormat::kLogfmt);
  const std::unique_ptr<EtcdClient> etcd = EtcdClient::Create(settings);
  RETURN_IF_ERROR(ForgetServer(EtcdLog(*etcd, settings.prefix), address));
  PrintLine("Forgot server ", address, ". If it is started again, it joins again.");
  return kSuccess;
}

}  // namespace

Command DetachCommand() {
  return {.name = "detach",
          .summary = "Convert a stopped replica's store for use by a single server",
          .details =
              "Stop every server first. It applies the commits that the store lacks, and removes "
              "the log from etcd. If it is interrupted, run it again.",
          .parameters = {{.name = "--data-dir",
                          .value = "DIR",
                          .help = "The replica's data folder",
                          .required = true},
                         EtcdConfigFlag(),
                         {.name = "--without-etcd",
                          .help = "If etcd's data is lost: take the store as it is, like a backup",
                          .excludes = {"--config"}},
                         {.name = "--hold",
                          .help = "Let the server schedule nothing until `berth store resume`",
                          .needs = "--without-etcd"},
                         OutputFlag()},
          .examples = {"berth store detach --data-dir /var/lib/berth --config berth.yaml",
                       "berth store detach --data-dir /var/lib/berth --without-etcd"},
          .run = DetachStore};
}

Command ForgetCommand() {
  Parameter config = EtcdConfigFlag();
  config.required = true;
  return {.name = "forget",
          .summary = "Drop a server that is gone for good from a highly available cluster",
          .details =
              "etcd keeps each commit until most servers have it on disk. A server that is away "
              "counts among them until it is forgotten. The others may keep running.",
          .parameters = {{.name = "ADDRESS",
                          .help = "The server, as `berth status` shows it",
                          .required = true},
                         config},
          .examples = {"berth store forget 10.0.0.4:7400 --config berth.yaml"},
          .run = ForgetReplica};
}

}  // namespace berth::cli
