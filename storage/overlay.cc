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
  absl::StatusOr<std::optional<std::string>> value = store().Get(key);
  if (IsColdRead(value.status())) missed_->push_back({std::string(key)});
  return value;
}

absl::Status Overlay::Scan(absl::string_view from, Direction direction, RowVisitor visit) const {
  return ScanRows(from, std::nullopt, direction, visit);
}

absl::Status Overlay::ScanBetween(absl::string_view from, absl::string_view to,
                                  RowVisitor visit) const {
  return ScanRows(from, to, from <= to ? Direction::kForward : Direction::kBackward, visit);
}

absl::Status Overlay::ScanRows(absl::string_view from, std::optional<absl::string_view> to,
                               Direction direction, RowVisitor visit) const {
  if (direction == Direction::kForward) {
    return Merge(rows_.lower_bound(from), to ? rows_.upper_bound(*to) : rows_.end(), from, to,
                 direction, visit);
  }
  return Merge(std::make_reverse_iterator(rows_.upper_bound(from)),
               std::make_reverse_iterator(to ? rows_.lower_bound(*to) : rows_.begin()), from, to,
               direction, visit);
}

template <typename Iterator>
absl::Status Overlay::Merge(Iterator row, Iterator end, absl::string_view from,
                            std::optional<absl::string_view> to, Direction direction,
                            RowVisitor visit) const {
  bool going = true;
  const auto more = [&] { return going && row != end && row->first.front() == from.front(); };
  const auto take = [&] {
    if (row->second.value) going = visit(row->first, *row->second.value);
    ++row;
  };
  std::string reached(from);
  const auto visit_stored = [&](absl::string_view key, absl::string_view value) {
    reached.assign(key.data(), key.size());
    while (more() && (direction == Direction::kForward ? row->first < key : row->first > key)) {
      take();
    }
    if (more() && row->first == key) {
      take();
    } else if (going) {
      going = visit(key, value);
    }
    return going;
  };
  const absl::Status status = to ? store().ScanBetween(from, *to, visit_stored)
                                 : store().Scan(from, direction, visit_stored);
  if (IsColdRead(status)) missed_->push_back({std::move(reached), direction});
  RETURN_IF_ERROR(status);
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
