#include "cli/client/list_printer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <utility>

#include "codec/json.h"

namespace berth::cli {
namespace {

// A table of up to this many rows is aligned as a whole.
constexpr size_t kRowsAtOnce = 2000;

// In a page's JSON, the list of items is the first to open, and the first to close at this depth.
constexpr absl::string_view kOpening = "[\n";
constexpr absl::string_view kClosing = "\n  ]";

const google::protobuf::FieldDescriptor* ItemsOf(const google::protobuf::Message& page) {
  return page.GetDescriptor()->field(0);
}

}  // namespace

ListPrinter::ListPrinter(const Arguments& arguments, const google::protobuf::Message& empty,
                         std::vector<std::string> header)
    : prints_json_(arguments.Text("--output") == "json"),
      table_(std::move(header)),
      rest_(empty.New()) {}

void ListPrinter::AddRow(std::vector<std::string> row) {
  if (prints_json_) return;
  table_.Add(std::move(row));
  if (++rows_ % kRowsAtOnce == 0) Print(table_.Take());
}

void ListPrinter::AddPage(const google::protobuf::Message& page) {
  if (!prints_json_) return;
  rest_->MergeFrom(page);
  rest_->GetReflection()->ClearField(rest_.get(), ItemsOf(page));
  if (page.GetReflection()->FieldSize(page, ItemsOf(page)) == 0) return;

  const std::string json = ToJson(page, JsonDialect::kBerth);
  absl::string_view part =
      absl::string_view(json).substr(0, absl::string_view(json).find(kClosing));
  if (!std::exchange(has_items_, true)) return Print(part);
  part.remove_prefix(part.find(kOpening) + kOpening.size());
  Print(absl::StrCat(",\n", part));
}

void ListPrinter::Finish() {
  if (!prints_json_) return Print(table_.Take());
  // An empty item stands for those that have been printed.
  if (has_items_) rest_->GetReflection()->AddMessage(rest_.get(), ItemsOf(*rest_));
  const std::string json = ToJson(*rest_, JsonDialect::kBerth);
  absl::string_view end = absl::StripTrailingAsciiWhitespace(json);
  if (has_items_) end.remove_prefix(end.find(kClosing));
  Print(absl::StrCat(end, "\n"));
}

}  // namespace berth::cli
