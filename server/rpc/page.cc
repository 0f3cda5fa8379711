#include "server/rpc/page.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {

absl::StatusOr<Page> Page::Open(absl::string_view listing, absl::string_view token, int32_t size) {
  RETURN_IF_ERROR(CheckRange("maxResults", size, 1, kMaxSize));
  Page page;
  page.listing_ = absl::StrCat(listing, ":");
  page.room_ = size;
  if (token.empty()) return page;
  std::string decoded;
  if (!absl::WebSafeBase64Unescape(token, &decoded) || !absl::StartsWith(decoded, page.listing_)) {
    return InvalidParameter("nextToken", Quote(token), " is not from this listing; pass the token ",
                            "of the previous page with the same filters, or none to start again");
  }
  page.after_ = decoded.substr(page.listing_.size());
  return page;
}

bool Page::Admit(absl::string_view position, bool matches, int32_t scan_cost) {
  if ((matches && room_ == 0) || scan_cost_ >= kMaxScanCost || cost_of_items_ >= kMaxCostOfItems) {
    more_ = true;
    return false;
  }
  room_ -= matches ? 1 : 0;
  (matches ? cost_of_items_ : scan_cost_) += scan_cost;
  last_.assign(position.data(), position.size());
  return true;
}

std::string Page::NextToken() const {
  return more_ ? absl::WebSafeBase64Escape(listing_ + last_) : "";
}

}  // namespace berth
