#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "base/log.h"
#include "base/status.h"
#include "server/logs/log_store.h"
#include "server/logs/task_output.h"

namespace berth {

class MemoryObjects final : public ObjectStore {
 public:
  enum Outcome { kSucceeds, kFails, kLandsButFails };

  absl::Status Put(const std::string& name, std::string bytes) override {
    const Outcome outcome = next_outcome();
    if (outcome != kFails) objects[name] = std::move(bytes);
    return outcome == kSucceeds ? absl::OkStatus() : absl::UnavailableError("broken");
  }
  absl::StatusOr<std::string> Get(const std::string& name,
                                  std::optional<Range> range) const override {
    if (!objects.contains(name)) return absl::NotFoundError(name);
    return range ? objects.at(name).substr(range->offset, range->size) : objects.at(name);
  }
  absl::Status Delete(const std::string& name) override {
    if (next_outcome() != kSucceeds) return absl::UnavailableError("broken");
    objects.erase(name);
    return absl::OkStatus();
  }
  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) const override {
    std::vector<std::string> names;
    for (const auto& [name, bytes] : objects) {
      if (absl::StartsWith(name, folder + "/")) names.push_back(name);
    }
    return names;
  }
  absl::Duration write_interval() const override { return absl::ZeroDuration(); }

  int64_t bytes() const {
    int64_t total = 0;
    for (const auto& [name, bytes] : objects) total += std::ssize(bytes);
    return total;
  }

  std::map<std::string, std::string> objects;
  std::function<Outcome()> next_outcome = [] { return kSucceeds; };
};

// A log store in memory, on a fake clock, and one host that writes to it.
class LogStoreTest : public testing::Test {
 protected:
  LogStoreTest() {
    ConfigureLog(LogLevel::kError, LogFormat::kLogfmt);
    Reopen();
  }

  void Reopen() { store = LogStore::Open(objects, figures, now).value(); }

  static LogOrigin Origin(const std::string& task, const std::string& cluster = "default",
                          const std::string& family = "web",
                          const std::string& container = "main") {
    LogOrigin origin;
    origin.set_task_id(task);
    origin.set_container(container);
    origin.set_cluster(cluster);
    origin.set_family(family);
    origin.set_instance_id("host");
    origin.set_group("group");
    origin.set_name(absl::StrCat(family, "/", container, "/", task));
    return origin;
  }

  absl::StatusOr<agent::v1::LogPosition> Send(const LogOrigin& origin, uint64_t first_line,
                                              const LogLines& lines, bool end = false,
                                              const std::string& host = "host") {
    LogDelivery delivery{.instance_id = host, .origins = {origin}};
    agent::v1::LogChunk& chunk = *delivery.batch.add_chunks();
    chunk.set_task_id(origin.task_id());
    chunk.set_container(origin.container());
    chunk.set_first_line(first_line);
    chunk.set_end(end);
    lines.EncodeTo(chunk);
    ASSIGN_OR_RETURN(const auto acks, store->Append({&delivery, 1}, now));
    return acks.at(0).positions(0);
  }

  LogLines Lines(const std::string& text, LineKind kind = LineKind::kStdout) const {
    LogLines lines;
    lines.AddText(kind, absl::ToUnixMicros(now), text);
    return lines;
  }

  // Adds one chunk, and lets a second pass.
  void Write(const LogOrigin& origin, const std::string& text, LineKind kind = LineKind::kStdout) {
    EXPECT_TRUE(Send(origin, Send(origin, 0, {}).value().next_line(), Lines(text, kind)).ok());
    now += absl::Seconds(1);
  }

  void Seal() {
    now += LogStore::kSealInterval;
    EXPECT_EQ(store->Maintain(policy, now), absl::OkStatus());
  }

  // Returns what StreamLogs gives, with notices in angle brackets.
  std::string Read(const LogOrigin& origin, v1::StreamLogsRequest request = {},
                   const TaskOutlook& outlook = {.is_known = true}) {
    request.set_task(origin.task_id());
    request.set_cluster(origin.cluster());
    TaskOutput output = TaskOutput::For(request).value();
    std::string text;
    const auto show = [&](const TaskOutput::Part& part) {
      for (const v1::StreamLogsResponse& response : part.responses)
        text += response.notice().empty() ? response.data() : "<" + response.notice() + ">";
      return part.is_caught_up;
    };
    while (!show(output.Read(*store).value())) continue;
    show(output.Finish(outlook).value());
    return text;
  }

  absl::Time now = absl::FromUnixSeconds(1'000'000);
  MemoryObjects objects;
  LogStore::Figures figures;
  LogPolicy policy;
  std::unique_ptr<LogStore> store;
};

}  // namespace berth
