#include "model/subnets.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/check.h"

namespace berth {

std::optional<Cidr> Cidr::Parse(absl::string_view text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
  const std::optional<Ipv4> address = ParseIpv4(parts.first);
  int32_t length = 0;
  if (!address || !absl::SimpleAtoi(parts.second, &length) || length < 1 || length > 32) {
    return std::nullopt;
  }
  const Cidr range = Around(*address, length);
  if (range.base != *address) return std::nullopt;
  return range;
}

Cidr Cidr::Around(Ipv4 address, int32_t prefix_length) {
  return {address & ~Ipv4{0} << (32 - prefix_length), prefix_length};
}

std::string Cidr::ToString() const { return absl::StrCat(FormatIpv4(base), "/", prefix_length); }

Ipv4 AddressPool::Next() const {
  BERTH_CHECK(free() > 0);
  const auto first_free_from = [this](Ipv4 address) {
    for (auto it = taken_.lower_bound(address); it != taken_.end() && *it == address; ++it) {
      ++address;
    }
    return address;
  };
  const Ipv4 next = first_free_from(std::max(last_taken_ + 1, range_.first_usable()));
  return next <= range_.last_usable() ? next : first_free_from(range_.first_usable());
}

void AddressPool::Take(Ipv4 address) {
  if (address < range_.first_usable() || address > range_.last_usable()) return;
  if (!taken_.insert(address).second) taken_again_.insert(address);
  last_taken_ = address;
}

void AddressPool::Release(Ipv4 address) {
  if (const auto again = taken_again_.find(address); again != taken_again_.end()) {
    taken_again_.erase(again);
  } else {
    taken_.erase(address);
  }
}

const Subnet* Subnets::Find(absl::string_view id) const {
  const auto found =
      std::ranges::find_if(subnets_, [id](const Subnet& subnet) { return subnet.id == id; });
  return found == subnets_.end() ? nullptr : &*found;
}

const Subnet* Subnets::Holding(Ipv4 address) const {
  const auto found = std::ranges::find_if(subnets_, [address](const Subnet& subnet) {
    return subnet.addresses.range().Contains(address);
  });
  return found == subnets_.end() ? nullptr : &*found;
}

void Subnets::Take(Ipv4 address) {
  for (Subnet& subnet : subnets_) subnet.addresses.Take(address);
}

void Subnets::Release(Ipv4 address) {
  for (Subnet& subnet : subnets_) subnet.addresses.Release(address);
}

}  // namespace berth
