#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "protocol/log_lines.h"

namespace re2 {
class RE2;
}

namespace berth {

// Chooses lines by their text. A default one takes every line. Any thread may use one.
class LineFilter {
 public:
  static constexpr size_t kMaxPatternCharacters = 1024;

  // Each returns an error that names `field`.
  static absl::StatusOr<LineFilter> FromRegex(absl::string_view field, absl::string_view pattern);
  // Reads CloudWatch's pattern for plain text: terms that must all be there, "quoted phrases",
  // ?terms of which one must be, -terms that must not, and %regular expressions%.
  static absl::StatusOr<LineFilter> FromTerms(absl::string_view field, absl::string_view pattern);

  bool takes_all() const { return all_.empty() && any_.empty() && none_.empty(); }

  // Returns the indexes, from `begin` up to `end`, of the lines that match. A notice always does,
  // because what is missing might have.
  std::vector<uint32_t> Choose(const LogLines& lines, size_t begin, size_t end) const;

 private:
  using Expression = std::shared_ptr<const re2::RE2>;

  bool Matches(absl::string_view line) const;

  std::vector<Expression> all_;
  std::vector<Expression> any_;
  std::vector<Expression> none_;
  // If this is set, it finds something in each line that matches, also among other lines. One
  // search of a whole block is many times faster than one of each line.
  Expression lead_;
};

}  // namespace berth
