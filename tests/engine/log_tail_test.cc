#include "tests/engine/world/world.h"

#include "model/state_tables.h"
#include "server/modules/logs/stored_tails.h"

namespace berth {
namespace {

// Reports the task STOPPED, with `output` as its tail.
void StopWithTail(World& world, Host& host, const std::string& task, const std::string& output,
                  bool cut = false) {
  agent::v1::AgentMessage message;
  agent::v1::TaskStatus& status = *message.mutable_report()->add_tasks();
  status.set_task_id(task);
  status.set_phase(agent::v1::PHASE_STOPPED);
  agent::v1::TaskTail& tail = *message.mutable_report()->add_tails();
  tail.set_task_id(task);
  agent::v1::ContainerTail& container = *tail.add_containers();
  container.set_name("app");
  container.set_cut(cut);
  container.add_pieces()->set_data(output.substr(0, output.size() / 2));
  container.add_pieces()->set_data(output.substr(output.size() / 2));
  host.Send(message);
  world.Settle();
}

std::shared_ptr<RecordingPeer> OpenLogs(World& world, const std::string& task,
                                        std::optional<int32_t> lines = {}) {
  auto request = std::make_unique<v1::StreamLogsRequest>();
  request->set_task(task);
  if (lines) request->set_tail(*lines);
  auto reader = std::make_shared<RecordingPeer>();
  world.Deliver({FindStream("StreamLogs"), StreamEvent::kMessage, reader, std::move(request)});
  world.Settle();
  return reader;
}

// The output, with notices and an error in angle brackets.
std::string Transcript(const std::shared_ptr<RecordingPeer>& reader) {
  std::string text;
  for (const std::string& bytes : reader->received) {
    v1::StreamLogsResponse response;
    BERTH_CHECK(response.ParseFromString(bytes));
    text += response.notice().empty() ? response.data() : "<" + response.notice() + ">";
  }
  const absl::Status end = reader->closed.value();
  return end.ok() ? text : absl::StrCat(text, "<", end.message(), ">");
}

TEST(LogTail, IsDurableWithTheStopAndOutlivesTheHost) {
  World world;
  Host& host = world.AddHost();
  EXPECT_EQ(host.heard[0].welcome().tail_bytes(), 64 << 10);
  const std::string task = world.Run(world.Define("job"))[0];
  world.always = [&] {
    Archive& archive = world.engine().call().archive;
    EXPECT_EQ(archive.Of(kStoppedTaskTable).bytes() > 0,
              archive.Of(logs::kLogTailTable).bytes() > 0);
  };
  StopWithTail(world, host, task, "out of memory\n");
  world.always = nullptr;
  host.PowerOff();
  world.Restart();
  EXPECT_EQ(Transcript(OpenLogs(world, task)), "out of memory\n");
  ASSERT_TRUE(
      world.Try("DeregisterContainerInstance", "containerInstance: '" + host.id() + "'").ok());
  EXPECT_EQ(Transcript(OpenLogs(world, task)), "out of memory\n");
}

TEST(LogTail, IsInNoEventOrTaskRecord) {
  World world;
  Host& host = world.AddHost();
  StopWithTail(world, host, world.Run(world.Define("job"))[0], "marker, marker");
  Archive& archive = world.engine().call().archive;
  const auto holds_marker = [](const ArchiveTable& table) {
    bool found = false;
    const auto visit = [&](ArchiveEntry& entry) {
      found |= entry.record.find("marker") != std::string::npos;
      return true;
    };
    return table.Scan(0, Direction::kForward, visit).ok() && found;
  };
  EXPECT_TRUE(holds_marker(archive.Of(logs::kLogTailTable)));
  EXPECT_FALSE(holds_marker(archive.Of(kEventTable)));
  EXPECT_FALSE(holds_marker(archive.Of(kStoppedTaskTable)));
}

TEST(LogTail, SaysThatItWasCutOnlyToAReaderWhoMissesSomething) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("job"))[0];
  StopWithTail(world, host, task, "one\ntwo\nthree\n", /*cut=*/true);
  host.PowerOff();
  EXPECT_THAT(Transcript(OpenLogs(world, task)),
              ::testing::MatchesRegex("<earlier output was cut.* 14 bytes .*>one\ntwo\nthree\n"));
  EXPECT_THAT(Transcript(OpenLogs(world, task, 4)), HasSubstr("was cut"));
  EXPECT_EQ(Transcript(OpenLogs(world, task, 2)), "two\nthree\n");
  EXPECT_EQ(Transcript(OpenLogs(world, task, 1)), "three\n");
  EXPECT_EQ(Transcript(OpenLogs(world, task, 0)), "");
}

TEST(LogTail, StandsInOnlyForAHostThatGaveNothing) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("job"))[0];
  StopWithTail(world, host, task, "kept\n");
  const auto answer = [&](const std::string& output, const std::string& error) {
    const auto reader = OpenLogs(world, task);
    agent::v1::AgentMessage message;
    agent::v1::LogData& data = *message.mutable_log_data();
    data.set_stream_id(host.heard.back().log_open().stream_id());
    if (!output.empty()) data.add_chunks()->set_data(output);
    data.set_end(true);
    data.set_error(error);
    host.Send(message);
    world.Settle();
    return Transcript(reader);
  };
  EXPECT_EQ(answer("all of it\n", ""), "all of it\n");
  EXPECT_EQ(answer("", "removed"), "kept\n");
  EXPECT_EQ(answer("some", "broken"), "some<broken>");
}

TEST(LogTail, IsTakenOnceFromTheTasksOwnHostAndWithinItsBound) {
  World world("logTailKib: 1");
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("job"))[0];
  Host& other = world.AddHost();
  StopWithTail(world, host, task, std::string(4096, 'x'));
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
  StopWithTail(world, other, task, "not mine\n");
  StopWithTail(world, host, task, "first\n");
  StopWithTail(world, host, task, "second\n");
  host.PowerOff();
  EXPECT_EQ(Transcript(OpenLogs(world, task)), "first\n");
}

TEST(LogTail, GivesWayToNewerOnes) {
  World world("logTailsMaxMib: 1");
  Host& host = world.AddHost();
  const Ids tasks = world.Run(world.Define("job", "memory: 16"), "count: 20");
  const std::string output(60'000, 'x');
  for (const std::string& task : tasks) StopWithTail(world, host, task, output);
  host.PowerOff();
  ASSERT_TRUE(
      world.Try("DeregisterContainerInstance", "containerInstance: '" + host.id() + "'").ok());
  EXPECT_LE(world.engine().call().archive.Of(logs::kLogTailTable).bytes(), 1 << 20);
  EXPECT_THAT(Transcript(OpenLogs(world, tasks.front())), HasSubstr("The server has none"));
  EXPECT_EQ(Transcript(OpenLogs(world, tasks.back())), output);
}

}  // namespace
}  // namespace berth
