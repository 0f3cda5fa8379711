#include "model/table.h"

#include <google/protobuf/message_lite.h>

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "base/text.h"

namespace berth {

absl::Status ParseRecord(absl::string_view bytes, google::protobuf::MessageLite& record) {
  if (record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("a stored ", record.GetTypeName(), " cannot be read"));
}

absl::Status MissingRecord(absl::string_view kind, absl::string_view name) {
  return absl::DataLossError(
      absl::StrCat("a stored record refers to the ", kind, " ", Quote(name), ", which is missing"));
}

void TableSet::AddUnowned(const AnyTable& table) {
  if (table.archived) return AddArchived(table, {});
  Insert({&table, [&state = state_, &table](absl::string_view key, absl::string_view bytes) {
            return table.Check(state, key, bytes);
          }});
}

void TableSet::Insert(Entry entry) {
  const AnyTable& table = *entry.table;
  BERTH_CHECK(table.archived == (entry.load == nullptr));
  for (const char id : {table.id, table.index_id, table.labels_id}) {
    if (id == 0) continue;
    BERTH_CHECK(id >= kFirstTableId && id <= kLastTableId);
    const bool no_other_table_has_the_id = !contains(id);
    BERTH_CHECK(no_other_table_has_the_id);
    ids_.set(id);
  }
  entries_.push_back(std::move(entry));
}

}  // namespace berth
