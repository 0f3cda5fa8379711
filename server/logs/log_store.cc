#include "server/logs/log_store.h"

#include <absl/container/btree_set.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <deque>
#include <future>

#include "base/compression.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/logs/log_seal.h"

namespace berth {
namespace {

using agent::v1::LogAck;
using agent::v1::LogChunk;
using store::v1::LogIndex;
using store::v1::LogJournal;

constexpr size_t kObjectsReadAtOnce = 16;
constexpr size_t kLargestIndexBytes = size_t{1} << 30;
constexpr size_t kLongestCursorBytes = 256;
// A size cap counts only what is sealed, so a seal comes before this share of the smallest is full.
constexpr int64_t kSealsPerCap = 4;

// A name has the form FOLDER/GENERATION-NUMBER, and a segment's has a suffix too.
int64_t GenerationIn(absl::string_view name) {
  const absl::string_view file = name.substr(name.find('/') + 1);
  int64_t generation = 0;
  return absl::SimpleAtoi(file.substr(0, file.find('-')), &generation) ? generation : 0;
}

// Passes each object's name and bytes to `take`, in order. A bucket is slow to begin each answer,
// so several are read at once.
absl::Status ReadObjects(const ObjectStore& objects, std::span<const std::string> names,
                         absl::FunctionRef<void(const std::string&, const std::string&)> take) {
  std::deque<std::future<absl::StatusOr<std::string>>> reads;
  for (size_t begun = 0; const std::string& name : names) {
    for (; begun < names.size() && reads.size() < kObjectsReadAtOnce; ++begun)
      reads.push_back(
          std::async(std::launch::async, &ObjectStore::Get, &objects, names[begun], std::nullopt));
    ASSIGN_OR_RETURN(const std::string bytes, reads.front().get());
    reads.pop_front();
    take(name, bytes);
  }
  return absl::OkStatus();
}

void LogDamagedObject(const std::string& name) {
  Log(LogLevel::kError, "an object of the log store is damaged, and its output is left out",
      {{"object", name}});
}

LogLines OneNotice(int64_t time, const std::string& words) {
  LogLines lines;
  lines.Add({LineKind::kNotice, time, words});
  return lines;
}

// Returns the positions of a batch's streams. A host learns nothing of those that are not its own.
LogAck PositionsFor(const LogCatalog& catalog, const LogDelivery& delivery) {
  LogAck ack;
  absl::btree_set<std::string> answered;
  for (const LogChunk& chunk : delivery.batch.chunks()) {
    const std::string key = LogStreamKey(chunk.task_id(), chunk.container());
    if (!answered.insert(key).second) continue;
    agent::v1::LogPosition& position = *ack.add_positions();
    const LogStream* stream = catalog.Find(key);
    if (stream != nullptr && stream->origin.instance_id() == delivery.instance_id)
      position = stream->position;
    position.set_task_id(chunk.task_id());
    position.set_container(chunk.container());
  }
  return ack;
}

}  // namespace

absl::StatusOr<std::unique_ptr<LogStore>> LogStore::Open(ObjectStore& objects, Figures& figures,
                                                         absl::Time now) {
  std::unique_ptr<LogStore> store(new LogStore(objects, figures));
  RETURN_IF_ERROR(store->Load(now));
  return store;
}

// The journals are listed first. If a deposed leader seals meanwhile, they cannot be read, and the
// next try finds its index.
absl::Status LogStore::Load(absl::Time now) {
  ASSIGN_OR_RETURN(const std::vector<std::string> journals, objects_.List("journal"));
  ASSIGN_OR_RETURN(const std::vector<std::string> indexes, objects_.List("index"));
  generation_ = absl::ToUnixMicros(now);
  for (const std::vector<std::string>* names : {&journals, &indexes}) {
    for (const std::string& name : *names)
      generation_ = std::max(generation_, GenerationIn(name) + 1);
  }
  ASSIGN_OR_RETURN(const std::string last_sealed, LoadIndexes(indexes));
  const auto first_unsealed = std::ranges::upper_bound(journals, last_sealed);
  garbage_.insert(garbage_.begin(), journals.begin(), first_unsealed);
  seal_at_ = now + kSealInterval;
  const auto replay = [&](const std::string& name, const std::string& bytes) {
    LogJournal journal;
    if (!journal.ParseFromString(bytes)) {
      LogDamagedObject(name);
      journal.Clear();
    }
    // Otherwise a server that restarts often would never seal.
    seal_at_ = std::min(seal_at_, absl::FromUnixMicros(journal.received_at()) + kSealInterval);
    const MutexLock lock(mutex_);
    Apply(name, journal);
  };
  return ReadObjects(objects_, {first_unsealed, journals.end()}, replay);
}

// Returns the name of the last journal that is sealed.
absl::StatusOr<std::string> LogStore::LoadIndexes(const std::vector<std::string>& names) {
  ASSIGN_OR_RETURN(const std::vector<std::string> segments, objects_.List("segments"));
  for (const std::string& segment : segments) {
    const absl::string_view file = absl::string_view(segment).substr(segment.find('/'));
    if (!std::ranges::binary_search(names, absl::StrCat("index", file.substr(0, file.find('.')))))
      orphans_.push_back(segment);
  }
  const auto exists = [&](const std::string& name) {
    return std::ranges::binary_search(segments, name);
  };
  std::string last_sealed;
  const auto load = [&](const std::string& name, const std::string& bytes) {
    const absl::StatusOr<std::string> plain = Decompress(bytes, kLargestIndexBytes);
    LogIndex index;
    if (!plain.ok() || !index.ParseFromString(*plain)) return LogDamagedObject(name);
    last_sealed = std::max(last_sealed, index.last_journal());
    const MutexLock lock(mutex_);
    if (!catalog_.Add(name, index, exists)) garbage_.push_back(name);
    figures_.stored_bytes = catalog_.stored_bytes();
  };
  RETURN_IF_ERROR(ReadObjects(objects_, names, load));
  return last_sealed;
}

std::string LogStore::NewName(absl::string_view folder) {
  return absl::StrFormat("%s/%018d-%012d", folder, generation_, ++last_number_);
}

// `next_lines` says where each stream will be once the journal has been applied.
void LogStore::Accept(LogDelivery& delivery, LogJournal& journal,
                      absl::btree_map<std::string, uint64_t>& next_lines) {
  for (const LogOrigin& origin : delivery.origins) {
    const LogStream* known = catalog_.Find(LogStreamKey(origin.task_id(), origin.container()));
    if (known != nullptr && known->origin.group_cleared_at() >= origin.group_cleared_at()) continue;
    LogChunk nothing;
    catalog_.Add(origin, nothing, journal.received_at());
  }
  for (LogChunk& chunk : *delivery.batch.mutable_chunks()) {
    const std::string key = LogStreamKey(chunk.task_id(), chunk.container());
    const LogStream* stream = catalog_.Find(key);
    if (stream == nullptr || stream->origin.instance_id() != delivery.instance_id ||
        stream->position.end() || !IsWorthStoring(chunk) ||
        chunk.cursor().size() > kLongestCursorBytes ||
        chunk.data().empty() != (chunk.lines() == 0)) {
      continue;
    }
    uint64_t& next_line = next_lines.try_emplace(key, stream->position.next_line()).first->second;
    if (chunk.first_line() != next_line) continue;
    next_line += chunk.lines();
    LogJournal::Entry& entry = *journal.add_entries();
    *entry.mutable_origin() = stream->origin;
    // The delivery keeps the chunk's names, for the answer.
    std::string data = std::move(*chunk.mutable_data());
    chunk.clear_data();
    *entry.mutable_chunk() = chunk;
    entry.mutable_chunk()->set_data(std::move(data));
  }
}

void LogStore::Apply(std::string name, LogJournal& journal) {
  for (LogJournal::Entry& entry : *journal.mutable_entries())
    catalog_.Add(entry.origin(), *entry.mutable_chunk(), journal.received_at());
  journals_.push_back(std::move(name));
  figures_.stored_bytes = catalog_.stored_bytes();
}

absl::StatusOr<std::vector<LogAck>> LogStore::Append(std::span<LogDelivery> deliveries,
                                                     absl::Time now) {
  LogJournal journal;
  journal.set_received_at(absl::ToUnixMicros(now));
  MutexLock lock(mutex_);
  if (catalog_.unsealed_bytes() >= kMaxUnsealedBytes)
    return absl::ResourceExhaustedError(
        "output arrives faster than it can be sorted into segments");
  absl::btree_map<std::string, uint64_t> next_lines;
  for (LogDelivery& delivery : deliveries) Accept(delivery, journal, next_lines);
  if (!journal.entries().empty()) {
    lock.Unlock();
    std::string name = NewName("journal");
    RETURN_IF_ERROR(objects_.Put(name, journal.SerializeAsString()));
    for (const LogJournal::Entry& entry : journal.entries()) {
      figures_.received_bytes += entry.chunk().text_bytes();
      figures_.gaps += entry.chunk().has_gap() ? 1 : 0;
    }
    lock.Lock();
    Apply(std::move(name), journal);
  }
  std::vector<LogAck> acks;
  for (const LogDelivery& delivery : deliveries) acks.push_back(PositionsFor(catalog_, delivery));
  return acks;
}

bool LogStore::IsSealDue(const LogPolicy& policy, absl::Time now) const {
  int64_t smallest_cap = std::min(objects_.capacity(), policy.clusters.usual.max_bytes);
  for (const auto& [name, cluster] : policy.clusters.clusters)
    smallest_cap = std::min(smallest_cap, cluster.max_bytes);
  for (const auto& [name, group] : policy.groups)
    smallest_cap = std::min(smallest_cap, group.max_bytes);
  const MutexLock lock(mutex_);
  return now >= seal_at_ || journals_.size() >= kSealJournals ||
         catalog_.unsealed_bytes() >= std::min(kSealBytes, smallest_cap / kSealsPerCap);
}

absl::Status LogStore::Seal(const LogPolicy& policy) {
  MutexLock lock(mutex_);
  const std::vector<LogStream> streams = CopyUnsealed(catalog_);
  const std::vector<std::string> journals = journals_;
  lock.Unlock();

  const std::string name = NewName("index");
  // Until the index is written, the segments are of no use.
  std::vector<std::string> written;
  const auto put = [&](uint32_t number, std::string bytes) {
    return objects_.Put(written.emplace_back(LogSegmentName(name, number)), std::move(bytes));
  };
  absl::StatusOr<LogIndex> index = WriteSegments(streams, policy, put);
  if (!index.ok()) {
    garbage_.insert(garbage_.end(), written.begin(), written.end());
    return index.status();
  }
  if (!journals.empty()) index->set_last_journal(journals.back());
  if (!streams.empty()) {
    if (absl::Status status = objects_.Put(name, Compress(index->SerializeAsString()));
        !status.ok()) {
      // The index may have landed, so it must go before its segments.
      garbage_.push_back(name);
      orphans_.insert(orphans_.end(), written.begin(), written.end());
      return status;
    }
  }
  garbage_.insert(garbage_.end(), journals.begin(), journals.end());
  std::ranges::move(std::exchange(orphans_, {}), std::back_inserter(garbage_));

  lock.Lock();
  catalog_.Add(name, *index, [](const std::string& /*segment*/) { return true; });
  journals_.erase(journals_.begin(), journals_.begin() + std::ssize(journals));
  return absl::OkStatus();
}

absl::Status LogStore::DeleteGarbage() {
  absl::Status status;
  auto next = garbage_.begin();
  while (next != garbage_.end() && (status = objects_.Delete(*next)).ok()) ++next;
  garbage_.erase(garbage_.begin(), next);
  return status;
}

// A seal can fail for lack of room, so the rest goes on without it.
absl::Status LogStore::Maintain(const LogPolicy& policy, absl::Time now) {
  absl::Status status;
  if (IsSealDue(policy, now) && (status = Seal(policy)).ok()) seal_at_ = now + kSealInterval;
  const int64_t capacity = objects_.capacity();
  MutexLock lock(mutex_);
  const LogCatalog::Removal removal = catalog_.Trim(policy, capacity, now);
  figures_.stored_bytes = catalog_.stored_bytes();
  lock.Unlock();
  figures_.evicted_bytes += removal.evicted_bytes;
  if (removal.has_unsealed) seal_at_ = now;
  garbage_.insert(garbage_.end(), removal.objects.begin(), removal.objects.end());
  status.Update(DeleteGarbage());
  return status;
}

absl::StatusOr<LogLines> LogStore::Load(const LogBlock& block) const {
  const auto removed = [&](uint64_t lines) {
    return OneNotice(block.first_time,
                     absl::StrCat("the log store's retention or size cap has removed ",
                                  Counted(static_cast<int64_t>(lines), "line"), " here\n"));
  };
  if (block.removed_lines > 0) return removed(block.removed_lines);
  absl::StatusOr<std::string> sealed = "";
  if (block.data == nullptr) sealed = objects_.Get(*block.segment, {{block.offset, block.size}});
  if (absl::IsNotFound(sealed.status())) return removed(block.lines);
  RETURN_IF_ERROR(sealed.status());
  absl::StatusOr<LogLines> lines = LogLines::Decode(block.data ? *block.data : *sealed);
  if (lines.ok() && lines->size() == block.lines) return lines;
  return OneNotice(block.first_time, absl::StrCat("damage to the log store has lost ",
                                                  Counted(block.lines, "line"), " here\n"));
}

}  // namespace berth
