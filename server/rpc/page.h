#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace berth {

// One page of a listing. A token holds the position of the last record looked at, not an offset, so
// paging is stable while records come and go.
class Page {
 public:
  static constexpr int32_t kDefaultSize = 100;
  static constexpr int32_t kMaxSize = 1000;

  // A page must not hold up the engine, so one turn looks at records that cost this much. The page
  // is then unfinished, and the engine goes on with it in a later turn.
  static constexpr int32_t kMaxScanCost = 1000;

  // Returns whether a token of NextToken is that of an unfinished page. With it, the same request
  // gives the rest of that page.
  static bool IsUnfinished(absl::string_view token);
  // Returns the token that begins a new page at the same position.
  static std::string Finished(absl::string_view token);

  // `listing` names what is listed, so that another listing's token is refused.
  template <typename Request>
  static absl::StatusOr<Page> For(absl::string_view listing, const Request& request) {
    return Open(listing, request.next_token(),
                request.has_max_results() ? request.max_results() : kDefaultSize);
  }

  // Returns the position at which the previous page ended. It is empty on the first page.
  const std::string& after() const { return after_; }

  // Call this for each candidate in order, with whether it matches the filters. It returns false if
  // the page is full or unfinished, in which case the candidate is left for later.
  bool Admit(absl::string_view position, bool matches, int32_t scan_cost = 1);

  // Returns the token of the next page, or an empty string if Admit refused no candidate.
  std::string NextToken() const;

 private:
  static absl::StatusOr<Page> Open(absl::string_view listing, absl::string_view token,
                                   int32_t size);

  std::string listing_;
  std::string after_;
  std::string last_;
  int32_t size_ = 0;
  int32_t items_ = 0;  // With those of earlier turns.
  int32_t scan_cost_ = 0;
  enum { kOpen, kFull, kUnfinished } state_ = kOpen;
};

}  // namespace berth
