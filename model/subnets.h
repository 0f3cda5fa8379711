#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/strings/string_view.h"
#include "base/ipv4.h"

namespace berth {

// An IPv4 range. As in a VPC, tasks never get its first four addresses or its last.
struct Cidr {
  // Returns nothing unless `text` is like "10.80.0.0/20", with no bit set beyond the prefix.
  static std::optional<Cidr> Parse(absl::string_view text);
  static Cidr Around(Ipv4 address, int32_t prefix_length);

  uint32_t size() const { return uint32_t{1} << (32 - prefix_length); }
  Ipv4 first_usable() const { return base + 4; }
  Ipv4 last_usable() const { return base + size() - 2; }
  int64_t usable() const { return int64_t{size()} - 5; }
  bool Contains(Ipv4 address) const { return address - base < size(); }
  std::string ToString() const;

  Ipv4 base = 0;
  int32_t prefix_length = 32;
};

// Tracks which addresses of one range are in use by tasks.
class AddressPool {
 public:
  explicit AddressPool(Cidr range) : range_(range) {}

  const Cidr& range() const { return range_; }
  int64_t free() const { return range_.usable() - static_cast<int64_t>(taken_.size()); }

  // Returns the first free address after the one taken last. That delays the reuse of an address,
  // so that neighbours' caches can forget it. Requires free() > 0.
  Ipv4 Next() const;

  // An address outside the usable range, left by an earlier config, is ignored.
  void Take(Ipv4 address);
  // An address that was taken twice, as can happen with an unknown task, must be released twice.
  void Release(Ipv4 address);

 private:
  Cidr range_;
  absl::btree_set<Ipv4> taken_;
  absl::btree_multiset<Ipv4> taken_again_;
  Ipv4 last_taken_ = 0;
};

// With no subnet declared, each host has this range to itself: 10.213.0.0/22.
inline constexpr Cidr kHostLocalRange{.base = 0x0AD50000, .prefix_length = 22};

struct Subnet {
  std::string id;
  std::string zone;  // This is empty if every instance can use the subnet.
  AddressPool addresses;
};

// The subnets of the server's config, which all clusters share. Their ranges do not overlap.
class Subnets {
 public:
  Subnets() = default;
  explicit Subnets(std::vector<Subnet> subnets) : subnets_(std::move(subnets)) {}

  const std::vector<Subnet>& all() const { return subnets_; }
  const Subnet* Find(absl::string_view id) const;

  // Returns null if no subnet contains the address.
  const Subnet* Holding(Ipv4 address) const;

  void Take(Ipv4 address);
  void Release(Ipv4 address);

 private:
  std::vector<Subnet> subnets_;
};

}  // namespace berth
