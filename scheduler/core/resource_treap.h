#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/functional/function_ref.h"
#include "model/resources.h"

namespace berth {

// A member's small, reusable number within one index.
using Slot = uint32_t;
inline constexpr Slot kNoSlot = std::numeric_limits<Slot>::max();

// A set of sorted trees, whose members each have a unique key and some room. A node also knows the
// most that any member below it has of each resource, so a search for the first member with enough
// room skips whole subtrees that have too little of something.
//
// The trees are treaps whose priorities are a hash of the slot, so their form does not depend on
// the order of past changes. A slot is in at most one tree, and the caller keeps the roots.
template <typename Key>
class ResourceTreap {
 public:
  void Insert(Slot& root, Slot slot, const Key& key, const Resources& room);
  void Erase(Slot& root, Slot slot);

  bool Unchanged(Slot slot, const Key& key, const Resources& room) const {
    return nodes_[slot].key == key && nodes_[slot].room == room;
  }

  const Resources& MostIn(Slot root) const { return nodes_[root].most; }
  const Key& FirstKeyIn(Slot root) const {
    while (nodes_[root].left != kNoSlot) root = nodes_[root].left;
    return nodes_[root].key;
  }

  // Visits in order the members from `from` on that have at least `need`, until `visit` returns
  // false. `visit` may raise `need`. Returns whether it reached the end.
  bool Walk(Slot root, const Key& from, const Resources& need,
            absl::FunctionRef<bool(Slot, const Key&)> visit) const;

 private:
  struct Node {
    Key key;
    Resources room;
    Resources most;
    Slot left = kNoSlot;
    Slot right = kNoSlot;
  };

  static uint32_t PriorityOf(Slot slot) {
    uint32_t hash = (slot + 1) * 0x9E3779B1U;
    hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
    return hash ^ hash >> 16;
  }

  void Link(Slot& root, Slot slot);
  void Split(Slot root, const Key& key, Slot& before, Slot& after);
  Slot Join(Slot before, Slot after);
  void Summarize(Slot slot);

  std::vector<Node> nodes_;
};

template <typename Key>
void ResourceTreap<Key>::Insert(Slot& root, Slot slot, const Key& key, const Resources& room) {
  if (slot >= nodes_.size()) nodes_.resize(slot + 1);
  nodes_[slot] = {key, room, room};
  Link(root, slot);
}

template <typename Key>
void ResourceTreap<Key>::Link(Slot& root, Slot slot) {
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

template <typename Key>
void ResourceTreap<Key>::Erase(Slot& root, Slot slot) {
  Node& node = nodes_[root];
  if (root == slot) {
    root = Join(node.left, node.right);
    return;
  }
  Erase(nodes_[slot].key < node.key ? node.left : node.right, slot);
  Summarize(root);
}

template <typename Key>
void ResourceTreap<Key>::Split(Slot root, const Key& key, Slot& before, Slot& after) {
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

template <typename Key>
Slot ResourceTreap<Key>::Join(Slot before, Slot after) {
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

template <typename Key>
void ResourceTreap<Key>::Summarize(Slot slot) {
  Node& node = nodes_[slot];
  node.most = node.room;
  if (node.left != kNoSlot) node.most.RaiseTo(nodes_[node.left].most);
  if (node.right != kNoSlot) node.most.RaiseTo(nodes_[node.right].most);
}

template <typename Key>
bool ResourceTreap<Key>::Walk(Slot root, const Key& from, const Resources& need,
                              absl::FunctionRef<bool(Slot, const Key&)> visit) const {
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
