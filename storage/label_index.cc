#include "storage/label_index.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "berth/store/v1/archive.pb.h"
#include "model/table.h"

namespace berth {
namespace {

// The numbers of one block differ only in these bits. It is part of the store's format.
constexpr uint64_t kWithinBlock = 127;

uint64_t EndOfBlock(uint64_t number) { return number | kWithinBlock; }

}  // namespace

// The length keeps a label's rows apart from those of a longer label that begins with it.
std::string LabelIndex::KeyOf(absl::string_view label, uint64_t number) const {
  return RowKey(table_id_, BigEndian(label.size()).substr(6))
      .append(label.data(), label.size())
      .append(BigEndian(number));
}

void LabelIndex::Add(std::span<const Labelled> records) {
  struct Row {
    std::string label;
    const Labelled* highest;
    store::v1::LabelledRecords value;
  };
  std::vector<Row> rows;
  absl::flat_hash_map<std::pair<absl::string_view, uint64_t>, size_t> places;
  for (const Labelled& record : records) {
    for (const std::string& label : *record.labels) {
      const auto [place, is_new] =
          places.try_emplace({label, EndOfBlock(record.number)}, rows.size());
      Row& row = is_new ? rows.emplace_back(Row{label, &record}) : rows[place->second];
      if (record.number > row.highest->number) row.highest = &record;
      row.value.add_numbers(record.number);
    }
  }
  for (const Labelled& record : records) record.labels->clear();
  for (Row& row : rows) {
    rows_.Put(KeyOf(row.label, row.highest->number), row.value.SerializeAsString());
    row.highest->labels->push_back(std::move(row.label));
  }
}

void LabelIndex::EraseRow(absl::string_view label, uint64_t number) {
  rows_.Put(KeyOf(label, number), std::nullopt);
}

absl::Status LabelIndex::Scan(absl::string_view label, uint64_t from, uint64_t to,
                              absl::FunctionRef<bool(uint64_t)> visit) const {
  const uint64_t lowest = std::min(from, to);
  const uint64_t highest = std::max(from, to);
  std::vector<uint64_t> block;
  bool going = true;
  const auto visit_block = [&] {
    std::ranges::sort(block);
    if (to < from) std::ranges::reverse(block);
    going = going && std::ranges::all_of(block, visit);
    block.clear();
  };
  const auto visit_row = [&](absl::string_view key, absl::string_view value) {
    const uint64_t last = ReadBigEndian(key.substr(key.size() - sizeof(last)));
    if (!block.empty() && EndOfBlock(block.front()) != EndOfBlock(last)) visit_block();
    // A damaged row hides its records from lists. `berth store verify` reports it.
    store::v1::LabelledRecords row;
    if (!ParseRecord(value, row).ok()) return going;
    for (const uint64_t number : row.numbers()) {
      if (number >= lowest && number <= highest) block.push_back(number);
    }
    return going;
  };
  const std::string first = KeyOf(label, lowest);
  const std::string last = KeyOf(label, EndOfBlock(highest));
  RETURN_IF_ERROR(to < from ? rows_.ScanBetween(last, first, visit_row)
                            : rows_.ScanBetween(first, last, visit_row));
  visit_block();
  return absl::OkStatus();
}

}  // namespace berth
