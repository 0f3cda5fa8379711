#include "agent/metadata/service.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/metadata/stats.h"
#include "base/log.h"
#include "base/status.h"

namespace berth::agent {
namespace {

using Page = MetadataQuery::Page;

// Queries are limited because each uses Docker's time and a thread. A query of /task/stats uses a
// thread for each container.
constexpr int kMaxMetadataQueriesOfATask = 12;
constexpr int kMaxMetadataQueries = 96;
constexpr absl::Duration kTagsTimeout = absl::Seconds(3);

void Send(const MetadataReply& reply, const absl::StatusOr<std::string>& document) {
  if (document.ok()) return reply(200, *document);
  reply(503, ErrorDocument(document.status().message()));
}

absl::StatusOr<std::string> BuildDocument(const MetadataQuery& query, TaskSnapshot task,
                                          const v1::TagsAnswer& tags, DockerClient& engine,
                                          const std::stop_token& stop) {
  task.inspections.resize(task.spec.container_count());
  for (int index = 0; index < task.spec.container_count(); ++index) {
    const std::string& id = task.status.containers(index).runtime_id();
    if (id.empty() || (query.page == Page::kContainer && index != query.index)) continue;
    const absl::StatusOr<std::string> inspection = engine.DescribeContainer(id, stop);
    RETURN_IF_ERROR(IgnoreNotFound(inspection.status()));
    task.inspections[index] = inspection.value_or("");
  }
  if (query.page == Page::kContainer) return ContainerDocument(task, query.index);
  return query.page == Page::kTask ? TaskDocument(task) : TaskDocumentWithTags(task, tags);
}

// Collects the samples of one query.
struct Samples {
  void Add(const std::string& id, const absl::StatusOr<std::string>& sample) {
    failure.Update(sample.status());
    const std::string json = sample.value_or("{}");
    members.push_back(by_id ? absl::StrCat("\"", id, "\":", json) : json);
    if (members.size() < expected) return;
    if (!failure.ok()) return Send(reply, failure);
    Send(reply, by_id ? absl::StrCat("{", absl::StrJoin(members, ","), "}") : members.front());
  }

  MetadataReply reply;
  bool by_id = false;
  size_t expected = 0;
  std::vector<std::string> members;
  absl::Status failure;
};

}  // namespace

MetadataService::MetadataService(MetadataListener& listener, WorkerPool& workers,
                                 DockerClient& engine, Agent& agent, std::string zone)
    : clock_(workers.loop()),
      engine_(engine),
      agent_(agent),
      zone_(std::move(zone)),
      background_(workers) {
  listener.on_query = std::bind_front(&MetadataService::Serve, this);
  background_.Run([&listener](const std::stop_token& stop) { return listener.Open(stop); },
                  [](const absl::Status& result) {
                    if (result.ok()) return;
                    Log(LogLevel::kWarning, "there is no task metadata endpoint",
                        {{"error", result.message()}});
                  });
}

void MetadataService::Serve(const MetadataQuery& query, MetadataReply reply) {
  const Task* task = agent_.FindTask(query.task_id);
  if (task == nullptr || task->phase() == v1::PHASE_STOPPED ||
      query.index >= task->spec().container_count()) {
    return reply(404, ErrorDocument("the task has stopped"));
  }
  const auto own = queries_.find(query.task_id);
  if (all_queries_ >= kMaxMetadataQueries ||
      (own != queries_.end() && own->second >= kMaxMetadataQueriesOfATask)) {
    return reply(429, ErrorDocument(absl::StrCat("a task can have ", kMaxMetadataQueriesOfATask,
                                                 " requests at once, and a host ",
                                                 kMaxMetadataQueries, "; try again")));
  }
  ++queries_[query.task_id];
  ++all_queries_;
  MetadataReply finish = [this, id = query.task_id, reply = std::move(reply)](int status,
                                                                              std::string body) {
    if (--queries_[id] == 0) queries_.erase(id);
    --all_queries_;
    reply(status, std::move(body));
  };

  TaskSnapshot snapshot{
      .spec = {.assignment = task->spec().assignment, .definition = task->spec().definition},
      .status = task->progress().status(),
      .instance_arn = agent_.instance_arn(),
      .zone = zone_};
  if (query.page == Page::kStats || query.page == Page::kTaskStats) {
    Sample(query, snapshot, std::move(finish));
  } else if (query.page == Page::kTaskWithTags) {
    FetchTags(query.task_id, [this, query, snapshot, finish](const v1::TagsAnswer& tags) {
      Describe(query, snapshot, tags, finish);
    });
  } else {
    Describe(query, std::move(snapshot), {}, std::move(finish));
  }
}

void MetadataService::Describe(const MetadataQuery& query, TaskSnapshot task, v1::TagsAnswer tags,
                               MetadataReply reply) {
  background_.Run(
      [&engine = engine_, query, task = std::move(task), tags = std::move(tags)](
          const std::stop_token& stop) { return BuildDocument(query, task, tags, engine, stop); },
      std::bind_front(Send, std::move(reply)));
}

void MetadataService::Sample(const MetadataQuery& query, const TaskSnapshot& task,
                             MetadataReply reply) {
  const auto samples =
      std::make_shared<Samples>(Samples{std::move(reply), query.page == Page::kTaskStats});
  const bool has_own_network = task.spec.definition->network_mode() != "host";
  for (int index = 0; index < task.spec.container_count(); ++index) {
    const std::string& id = task.status.containers(index).runtime_id();
    if (id.empty() || (!samples->by_id && index != query.index)) continue;
    ++samples->expected;
    background_.Run(
        [&engine = engine_, id, has_own_network](const std::stop_token& stop) {
          return SampleContainer(engine, id, has_own_network, stop);
        },
        [samples, id](const absl::StatusOr<std::string>& sample) { samples->Add(id, sample); });
  }
  if (samples->expected == 0) samples->reply(200, "{}");
}

void MetadataService::FetchTags(const std::string& task_id, TagsCallback done) {
  if (!tags_waits_.contains(task_id) && !agent_.AskForTags(task_id)) return done({});
  const auto [wait, is_new] = tags_waits_.try_emplace(task_id, clock_);
  wait->second.callbacks.push_back(std::move(done));
  if (!is_new) return;
  v1::TagsAnswer nothing;
  nothing.set_task_id(task_id);
  wait->second.timeout.Set(kTagsTimeout, [this, nothing] { OnTags(nothing); });
}

void MetadataService::OnTags(const v1::TagsAnswer& answer) {
  const auto wait = tags_waits_.extract(answer.task_id());
  if (wait.empty()) return;
  for (const TagsCallback& callback : wait.mapped().callbacks) callback(answer);
}

}  // namespace berth::agent
