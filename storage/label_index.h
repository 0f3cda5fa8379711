#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "storage/overlay.h"

namespace berth {

// The numbers of an archived table's records, by label, so that a filtered list reads only the
// records that it returns.
//
// A row for each record and label would cost more to write than the records do. So the records of
// one commit that share a label share a row, whose key is the label and the highest of their
// numbers. Records need not arrive in the order of their numbers, so a row holds numbers from one
// block only, and a reader sorts a block at a time. Records are dropped lowest first, so a row can
// go when the record that it is keyed by goes.
class LabelIndex {
 public:
  struct Labelled {
    uint64_t number = 0;
    // Add replaces these with the labels whose rows are keyed by this number.
    std::vector<std::string>* labels = nullptr;
  };

  LabelIndex(Overlay& rows, char table_id) : rows_(rows), table_id_(table_id) {}

  void Add(std::span<const Labelled> records);
  void EraseRow(absl::string_view label, uint64_t number);

  // Visits the numbers from `from` to `to`, both included, for as long as `visit` returns true. It
  // goes backward if `to` is the lower.
  absl::Status Scan(absl::string_view label, uint64_t from, uint64_t to,
                    absl::FunctionRef<bool(uint64_t)> visit) const;

 private:
  std::string KeyOf(absl::string_view label, uint64_t number) const;

  Overlay& rows_;
  const char table_id_;
};

}  // namespace berth
