#include "scheduler/placement/queue/queue_index.h"

#include <absl/strings/str_cat.h>

#include "scheduler/placement/index/instance_index.h"
#include "scheduler/placement/queue/barred_key.h"

namespace berth {
namespace {

Resources Negated(const Resources& amounts) { return Resources().Add(amounts, -1); }

// Reserved room treats all of a family alike, so the key also has what that goes by: the kind of
// work and its time limit.
std::string FamilyKey(const WaitQueue& queue) {
  if (queue.parts.size() > 1) return absl::StrCat("parts ", queue.key());
  const TaskTemplate& first = *queue.first().task_template;
  const int32_t seconds = queue.requests.empty() ? -1 : first.record.max_run_seconds();
  return absl::StrCat(first.in_service(), queue.position().negated_priority < 0, queue.gang(), " ",
                      seconds, KeySuffixForBars(queue.parts), " ", queue.shape->match_key);
}

// One part that fits is enough to wake a queue.
Resources LeastNeed(const WaitQueue& queue) {
  Resources need = RoomNeeded(queue.shape->reservation);
  for (const RequestPart& part : queue.parts) need.LowerTo(RoomNeeded(part.shape->reservation));
  return need;
}

}  // namespace

void QueueIndex::Insert(WaitQueue& queue) {
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<Slot>(queues_.size()));
    queues_.emplace_back();
  }
  const Slot slot = free_slots_.back();
  free_slots_.pop_back();
  queues_[slot] = &queue;

  const auto [entry, is_new] = families_.try_emplace(FamilyKey(queue));
  Family& family = entry->second;
  if (is_new) family.key = entry->first;
  treap_.Insert(family.root, slot, queue.position(), Negated(LeastNeed(queue)));
  members_[&queue] = {&family, slot};
  Reorder(family, /*was_listed=*/!is_new);
}

void QueueIndex::Erase(const WaitQueue& queue) {
  const auto member = members_.extract(&queue);
  if (!member) return;
  const auto [family, slot] = member.mapped();
  treap_.Erase(family->root, slot);
  free_slots_.push_back(slot);
  Reorder(*family, /*was_listed=*/true);
}

void QueueIndex::Reorder(Family& family, bool was_listed) {
  if (was_listed) by_front_.erase(family.front);
  if (family.root == kNoSlot) {
    families_.erase(families_.find(family.key));
    return;
  }
  family.front = treap_.FirstKeyIn(family.root);
  by_front_.emplace(family.front, &family);
}

WaitQueue* QueueIndex::First(QueuePosition after, QueuePosition before, const Resources& room,
                             Test test) {
  WaitQueue* first = nullptr;
  for (const auto& [front, family] : by_front_) {
    if (front >= before) break;
    ++checks_;
    Resources left = room;
    Resources bound = Negated(left);
    treap_.Walk(family->root, after, bound, [&](Slot slot, const QueuePosition& position) {
      if (position == after) return true;
      if (position >= before) return false;
      ++checks_;
      const Answer answer = test(*queues_[slot], left);
      if (answer == Answer::kYes) std::tie(first, before) = std::pair(queues_[slot], position);
      bound = Negated(left);
      return answer == Answer::kNo;
    });
  }
  return first;
}

}  // namespace berth
