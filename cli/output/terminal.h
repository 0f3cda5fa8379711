#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/text.h"

// Results go to standard output, and remarks about them to standard error. Any thread may print.
namespace berth::cli {

// These write and flush `bytes` unchanged. The caller must have escaped any untrusted text.
void Print(absl::string_view bytes);
void PrintError(absl::string_view bytes);

// Returns an error if some of standard output could not be written, as on a full disk.
absl::Status OutputStatus();

// Prints one line on standard output, with control characters escaped.
template <typename... Pieces>
void PrintLine(const Pieces&... pieces) {
  Print(Printable(absl::StrCat(pieces...)) + "\n");
}

// Prints one line on standard error, with control characters escaped.
template <typename... Pieces>
void PrintNote(const Pieces&... pieces) {
  PrintError(Printable(absl::StrCat(pieces...)) + "\n");
}

// Wraps `text` at spaces to fit a terminal, given that it starts `indent` columns from the left.
std::string Wrapped(absl::string_view text, size_t indent = 0);

// Aligned columns of escaped text. An empty cell shows as "-", so that awk can count columns.
class Table {
 public:
  Table() = default;
  explicit Table(std::vector<std::string> header) { Add(std::move(header)); }

  void Add(std::vector<std::string> row);
  // Adds a row to a list of names and values, unless `value` is empty.
  void AddField(std::string name, std::string value);

  bool empty() const { return rows_.empty(); }

  // Returns one line for each row.
  std::string Render(size_t indent = 0) const { return Render(indent, false); }
  // Works like Render, but wraps a long last cell within its column.
  std::string RenderWrapped(size_t indent = 0) const { return Render(indent, true); }
  // Renders the rows and drops them. Later rows get columns that are at least as wide.
  std::string Take();

 private:
  std::vector<size_t> Widths() const;
  std::string Render(size_t indent, bool wrap) const;

  std::vector<std::vector<std::string>> rows_;
  std::vector<size_t> least_widths_;
};

}  // namespace berth::cli
