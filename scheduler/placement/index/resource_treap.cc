#include "scheduler/placement/index/resource_treap.h"

#include <algorithm>

namespace berth {
namespace {

uint32_t PriorityOf(Slot slot) {
  uint32_t hash = (slot + 1) * 0x9E3779B1U;
  hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
  return hash ^ hash >> 16;
}

bool Covers(const Room& room, const Room& need) {
  return room[0] >= need[0] && room[1] >= need[1] && room[2] >= need[2] && room[3] >= need[3];
}

void Widen(Room& most, const Room& room) {
  for (size_t i = 0; i < most.size(); ++i) most[i] = std::max(most[i], room[i]);
}

}  // namespace

void ResourceTreap::Insert(Slot& root, Slot slot, const SortKey& key, const Room& room) {
  if (slot >= nodes_.size()) nodes_.resize(slot + 1);
  nodes_[slot] = {key, room, room};
  Link(root, slot);
}

void ResourceTreap::Link(Slot& root, Slot slot) {
  Node& node = nodes_[slot];
  if (root == kNoSlot || PriorityOf(slot) > PriorityOf(root)) {
    Split(root, node.key, node.left, node.right);
    Summarize(slot);
    root = slot;
    return;
  }
  Node& parent = nodes_[root];
  Widen(parent.most, node.room);
  Link(node.key < parent.key ? parent.left : parent.right, slot);
}

void ResourceTreap::Erase(Slot& root, Slot slot) {
  Node& node = nodes_[root];
  if (root == slot) {
    root = Join(node.left, node.right);
    return;
  }
  Erase(nodes_[slot].key < node.key ? node.left : node.right, slot);
  Summarize(root);
}

void ResourceTreap::Split(Slot root, const SortKey& key, Slot& before, Slot& after) {
  if (root == kNoSlot) {
    before = after = kNoSlot;
    return;
  }
  Node& node = nodes_[root];
  if (node.key < key) {
    before = root;
    Split(node.right, key, node.right, after);
  } else {
    after = root;
    Split(node.left, key, before, node.left);
  }
  Summarize(root);
}

Slot ResourceTreap::Join(Slot before, Slot after) {
  if (before == kNoSlot) return after;
  if (after == kNoSlot) return before;
  const Slot top = PriorityOf(before) > PriorityOf(after) ? before : after;
  if (top == before) {
    nodes_[top].right = Join(nodes_[top].right, after);
  } else {
    nodes_[top].left = Join(before, nodes_[top].left);
  }
  Summarize(top);
  return top;
}

void ResourceTreap::Summarize(Slot slot) {
  Node& node = nodes_[slot];
  node.most = node.room;
  if (node.left != kNoSlot) Widen(node.most, nodes_[node.left].most);
  if (node.right != kNoSlot) Widen(node.most, nodes_[node.right].most);
}

bool ResourceTreap::Walk(Slot root, const SortKey& from, const Room& need,
                         absl::FunctionRef<bool(Slot, const SortKey&)> visit) const {
  for (Slot slot = root; slot != kNoSlot && Covers(nodes_[slot].most, need);
       slot = nodes_[slot].right) {
    const Node& node = nodes_[slot];
    if (node.key < from) continue;
    if (!Walk(node.left, from, need, visit)) return false;
    if (Covers(node.room, need) && !visit(slot, node.key)) return false;
  }
  return true;
}

}  // namespace berth
