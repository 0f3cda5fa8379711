#include "server/rpc/page.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

// An unfinished page's token begins with the number of its items and this, which base64 never has.
constexpr char kEndOfItems = '~';

}  // namespace

bool Page::IsUnfinished(absl::string_view token) { return absl::StrContains(token, kEndOfItems); }

std::string Page::Finished(absl::string_view token) {
  return std::string(IsUnfinished(token) ? token.substr(token.find(kEndOfItems) + 1) : token);
}

absl::StatusOr<Page> Page::Open(absl::string_view listing, absl::string_view token, int32_t size) {
  RETURN_IF_ERROR(CheckRange("maxResults", size, 1, kMaxSize));
  Page page;
  page.listing_ = absl::StrCat(listing, ":");
  page.size_ = size;
  if (token.empty()) return page;
  std::string decoded;
  const bool is_counted =
      !IsUnfinished(token) ||
      (absl::SimpleAtoi(token.substr(0, token.find(kEndOfItems)), &page.items_) &&
       page.items_ >= 0);
  if (!is_counted || !absl::WebSafeBase64Unescape(Finished(token), &decoded) ||
      !absl::StartsWith(decoded, page.listing_)) {
    return InvalidParameter("nextToken", Quote(token), " is not from this listing; pass the token ",
                            "of the previous page with the same filters, or none to start again");
  }
  page.last_ = page.after_ = decoded.substr(page.listing_.size());
  return page;
}

bool Page::Admit(absl::string_view position, bool matches, int32_t scan_cost) {
  // A page is full only once another item is known, so that the next is never empty.
  if (matches && items_ >= size_) {
    state_ = kFull;
  } else if (scan_cost_ >= kMaxScanCost) {
    state_ = kUnfinished;
  }
  if (state_ != kOpen) return false;
  items_ += matches ? 1 : 0;
  scan_cost_ += scan_cost;
  last_.assign(position.data(), position.size());
  return true;
}

std::string Page::NextToken() const {
  if (state_ == kOpen) return "";
  const std::string position = absl::WebSafeBase64Escape(listing_ + last_);
  return state_ == kFull ? position : std::to_string(items_) + kEndOfItems + position;
}

}  // namespace berth
