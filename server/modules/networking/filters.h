#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "berth/ec2/v1/ec2.pb.h"
#include "berth/v1/common.pb.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

// The filters and pages of EC2's Describe calls.
namespace berth::networking {

namespace ec2 = ::berth::ec2::v1;

// What one record answers to: pairs of a filter's name and a value. A name may have several.
using FilterFacts = std::vector<std::pair<std::string, std::string>>;

// Refuses a filter that is neither one of `names` nor about tags, since to ignore it would return
// records that were not asked for.
absl::Status CheckFilters(const Repeated<ec2::Filter>& filters,
                          std::initializer_list<absl::string_view> names);

void AddTagFacts(const Repeated<v1::Tag>& tags, FilterFacts& facts);

// Whether each filter has a value, in which * and ? are wildcards, that matches a fact of its name.
bool PassesFilters(const Repeated<ec2::Filter>& filters, const FilterFacts& facts);

// EC2 returns everything unless it is asked for less, so a page is by default as large as it can
// be.
template <typename Request>
absl::StatusOr<Page> Ec2Page(absl::string_view listing, Request request) {
  if (!request.has_max_results()) request.set_max_results(Page::kMaxSize);
  return Page::For(listing, request);
}

}  // namespace berth::networking
