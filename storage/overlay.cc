#include "storage/overlay.h"

#include <iterator>

#include "base/status.h"

namespace berth {

void Overlay::Put(std::string key, std::optional<std::string> value) {
  Row& row = rows_[key];
  row.value = value;
  ++row.writes;
  open_.push_back({std::move(key), std::move(value)});
}

absl::StatusOr<std::optional<std::string>> Overlay::Get(absl::string_view key) const {
  const auto found = rows_.find(key);
  if (found != rows_.end()) return found->second.value;
  return store_.Get(key);
}

absl::Status Overlay::Scan(absl::string_view from, Direction direction, RowVisitor visit) const {
  if (direction == Direction::kForward) {
    return Merge(rows_.lower_bound(from), rows_.end(), from, direction, visit);
  }
  return Merge(std::make_reverse_iterator(rows_.upper_bound(from)), rows_.rend(), from, direction,
               visit);
}

template <typename Iterator>
absl::Status Overlay::Merge(Iterator row, Iterator end, absl::string_view from, Direction direction,
                            RowVisitor visit) const {
  bool going = true;
  const auto more = [&] { return going && row != end && row->first.front() == from.front(); };
  const auto take = [&] {
    if (row->second.value) going = visit(row->first, *row->second.value);
    ++row;
  };
  RETURN_IF_ERROR(store_.Scan(from, direction, [&](absl::string_view key, absl::string_view value) {
    while (more() && (direction == Direction::kForward ? row->first < key : row->first > key)) {
      take();
    }
    if (more() && row->first == key) {
      take();
    } else if (going) {
      going = visit(key, value);
    }
    return going;
  }));
  while (more()) take();
  return absl::OkStatus();
}

void Overlay::Seal(uint64_t sequence, Batch& batch) {
  Sealed& sealed = sealed_.emplace_back(Sealed{sequence});
  for (Write& write : open_) {
    sealed.keys.push_back(write.key);
    batch.push_back(std::move(write));
  }
  open_.clear();
}

void Overlay::OnDurable(uint64_t sequence) {
  for (; !sealed_.empty() && sealed_.front().sequence <= sequence; sealed_.pop_front()) {
    for (const std::string& key : sealed_.front().keys) {
      const auto row = rows_.find(key);
      if (--row->second.writes == 0) rows_.erase(row);
    }
  }
}

}  // namespace berth
