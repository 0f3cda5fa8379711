#include "cli/output/terminal.h"

#include <algorithm>
#include <cstdio>

namespace berth::cli {
namespace {

constexpr size_t kLineColumns = 100;
constexpr size_t kColumnGap = 2;

// Counts characters, not UTF-8's continuation bytes.
size_t Width(absl::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

// Splits `text` at spaces. Text in backquotes stays one word, so that a command is never wrapped.
std::vector<absl::string_view> Words(absl::string_view text) {
  std::vector<absl::string_view> words;
  size_t start = 0;
  bool in_command = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '`') in_command = !in_command;
    if (text[i] != ' ' || in_command) continue;
    words.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  words.push_back(text.substr(start));
  return words;
}

void Write(absl::string_view bytes, std::FILE* file) {
  std::fwrite(bytes.data(), 1, bytes.size(), file);
  std::fflush(file);
}

}  // namespace

void Print(absl::string_view bytes) { Write(bytes, stdout); }

void PrintError(absl::string_view bytes) { Write(bytes, stderr); }

absl::Status OutputStatus() {
  if (std::ferror(stdout) == 0) return absl::OkStatus();
  return absl::DataLossError("could not write all of standard output; is the disk full?");
}

std::string Wrapped(absl::string_view text, size_t indent) {
  std::string result;
  size_t column = indent;
  for (const absl::string_view word : Words(text)) {
    if (column > indent && column + 1 + Width(word) > kLineColumns) {
      absl::StrAppend(&result, "\n", std::string(indent, ' '));
      column = indent;
    } else if (!result.empty()) {
      result += ' ';
      ++column;
    }
    absl::StrAppend(&result, word);
    column += Width(word);
  }
  return result;
}

void Table::Add(std::vector<std::string> row) {
  for (std::string& cell : row) cell = cell.empty() ? "-" : Printable(cell);
  rows_.push_back(std::move(row));
}

void Table::AddField(std::string name, std::string value) {
  if (!value.empty()) Add({std::move(name), std::move(value)});
}

std::vector<size_t> Table::Widths() const {
  std::vector<size_t> widths = least_widths_;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  return widths;
}

std::string Table::Take() {
  least_widths_ = Widths();
  std::string text = Render();
  rows_.clear();
  return text;
}

std::string Table::Render(size_t indent, bool wrap) const {
  const std::vector<size_t> widths = Widths();
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent, ' ');
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      absl::StrAppend(&line, row[i], std::string(widths[i] - Width(row[i]) + kColumnGap, ' '));
    }
    absl::StrAppend(&text, line, wrap ? Wrapped(row.back(), Width(line)) : row.back(), "\n");
  }
  return text;
}

}  // namespace berth::cli
