#include "scheduler/placement/index/resource_treap.h"

namespace berth {
namespace {

uint32_t PriorityOf(Slot slot) {
  uint32_t hash = (slot + 1) * 0x9E3779B1U;
  hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
  return hash ^ hash >> 16;
}

}  // namespace

void ResourceTreap::Insert(Slot& root, Slot slot, const SortKey& key, const Resources& room) {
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
  parent.most.RaiseTo(node.room);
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
  if (node.left != kNoSlot) node.most.RaiseTo(nodes_[node.left].most);
  if (node.right != kNoSlot) node.most.RaiseTo(nodes_[node.right].most);
}

bool ResourceTreap::Walk(Slot root, const SortKey& from, const Resources& need,
                         absl::FunctionRef<bool(Slot, const SortKey&)> visit) const {
  for (Slot slot = root; slot != kNoSlot && nodes_[slot].most.Covers(need);
       slot = nodes_[slot].right) {
    const Node& node = nodes_[slot];
    if (node.key < from) continue;
    if (!Walk(node.left, from, need, visit)) return false;
    if (node.room.Covers(need) && !visit(slot, node.key)) return false;
  }
  return true;
}

}  // namespace berth
