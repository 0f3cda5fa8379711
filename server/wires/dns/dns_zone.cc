#include "server/wires/dns/dns_zone.h"

// Without this, ldns redefines bool, true and false as macros.
#define HAVE_STDBOOL_H
#include <ldns/ldns.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/modules/discovery/endpoint_view.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr size_t kPlainUdpBytes = 512;
// With EDNS, this is the most that crosses any usual network path without being fragmented.
constexpr size_t kMaxUdpBytes = 1232;
constexpr size_t kMaxTcpBytes = 65535;
// A record's fixed fields, and a target that is a task's id and a pointer.
constexpr size_t kLeastSrvBytes = 18 + 1 + TaskId::kDigits + 2;
constexpr uint8_t kBadVersionUpperBits = 1;

template <auto kFree>
struct Deleter {
  void operator()(auto* pointer) const { kFree(pointer); }
};

using Packet = std::unique_ptr<ldns_pkt, Deleter<ldns_pkt_free>>;
using Record = std::unique_ptr<ldns_rr, Deleter<ldns_rr_free>>;
using Records = std::vector<Record>;

struct DnsAnswer {
  ldns_pkt_rcode code = LDNS_RCODE_NOERROR;
  bool authoritative = false;
  bool truncated = false;
  bool bad_version = false;
  Records answers;
  Records authority;
  Records additional;
};

// `data` is as in a zone file. A record whose names are too long for DNS is left out.
void Add(Records& records, absl::string_view owner, absl::string_view data) {
  const std::string text = StrCat(owner, ". ", DnsZone::kTtlSeconds, " IN ", data);
  ldns_rr* record = nullptr;
  if (ldns_rr_new_frm_str(&record, text.c_str(), 0, nullptr, nullptr) == LDNS_STATUS_OK) {
    records.emplace_back(record);
  }
}

// Resolvers read from the SOA record how long to remember that there was no answer.
void AddStartOfAuthority(Records& records) {
  Add(records, discovery::kDnsZone,
      StrCat("SOA ", discovery::kDnsZone, ". nobody.invalid. 1 3600 600 86400 ",
             DnsZone::kTtlSeconds));
}

// Returns the question's name in lower case and without its last dot. Unusual bytes are escaped, so
// they match none of Berth's names.
std::string NameOf(const ldns_rr& question) {
  const std::unique_ptr<char, Deleter<free>> text(ldns_rdf2str(ldns_rr_owner(&question)));
  return text == nullptr ? "" : absl::AsciiStrToLower(absl::StripSuffix(text.get(), "."));
}

void AddAddresses(const std::string& name, const std::vector<discovery::EndpointPtr>& tasks,
                  DnsAnswer& reply) {
  absl::flat_hash_set<absl::string_view> seen;
  for (const discovery::EndpointPtr& task : tasks) {
    if (seen.insert(task->address()).second) Add(reply.answers, name, "A " + task->address());
  }
}

// It stops as soon as the records are sure to overflow a response of `limit` bytes.
void AddServices(const std::string& name, const std::vector<discovery::EndpointPtr>& tasks,
                 size_t limit, DnsAnswer& reply) {
  for (const discovery::EndpointPtr& task : tasks) {
    if (reply.answers.size() * kLeastSrvBytes > limit) return;
    const auto own = std::ranges::find(task->dns_names(), name, &v1::EndpointName::name);
    if (own == task->dns_names().end() || own->port() == 0) continue;
    const std::string target = StrCat(task->task_id(), ".", name);
    Add(reply.answers, name, StrCat("SRV 1 1 ", own->port(), " ", target, "."));
    Add(reply.additional, target, "A " + task->address());
  }
}

std::vector<discovery::EndpointPtr> TasksNamed(const std::string& name,
                                               const discovery::EndpointSnapshot& snapshot,
                                               Random& random) {
  std::vector<discovery::EndpointPtr> tasks =
      snapshot.Named(name, TaskId::Generate(random), DnsZone::kMaxTasksPerAnswer);
  std::ranges::shuffle(tasks, random);
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(name, absl::MaxSplits('.', 1));
  if (const std::optional<TaskId> id = TaskId::Parse(parts.first); id && tasks.empty()) {
    tasks = snapshot.Named(parts.second, *id, 1);
    if (!tasks.empty() && tasks[0]->task_id() != parts.first) tasks.clear();
  }
  return tasks;
}

DnsAnswer Resolve(const ldns_pkt& query, const discovery::EndpointSnapshot& snapshot, size_t limit,
                  Random& random) {
  if (ldns_pkt_get_opcode(&query) != LDNS_PACKET_QUERY) return {.code = LDNS_RCODE_NOTIMPL};
  if (ldns_rr_list_rr_count(ldns_pkt_question(&query)) != 1) return {.code = LDNS_RCODE_FORMERR};
  if (ldns_pkt_edns_version(&query) != 0) return {.bad_version = true};
  const ldns_rr& question = *ldns_rr_list_rr(ldns_pkt_question(&query), 0);
  const ldns_rr_type type = ldns_rr_get_type(&question);
  const std::string name = NameOf(question);
  if (ldns_rr_get_class(&question) != LDNS_RR_CLASS_IN || type == LDNS_RR_TYPE_AXFR ||
      type == LDNS_RR_TYPE_IXFR || !absl::EndsWith("." + name, StrCat(".", discovery::kDnsZone))) {
    return {.code = LDNS_RCODE_REFUSED};
  }
  if (snapshot.Withholds(name)) return {.code = LDNS_RCODE_SERVFAIL};

  DnsAnswer reply{.authoritative = true};
  const std::vector<discovery::EndpointPtr> tasks = TasksNamed(name, snapshot, random);
  if (type == LDNS_RR_TYPE_A || type == LDNS_RR_TYPE_ANY) AddAddresses(name, tasks, reply);
  if (type == LDNS_RR_TYPE_SRV) AddServices(name, tasks, limit, reply);
  if (type == LDNS_RR_TYPE_SOA && name == discovery::kDnsZone) AddStartOfAuthority(reply.answers);
  if (reply.answers.empty()) AddStartOfAuthority(reply.authority);
  // NXDOMAIN for CLUSTER.berth would tell a resolver that there is nothing below it either.
  if (tasks.empty() && std::ranges::count(name, '.') > 1) reply.code = LDNS_RCODE_NXDOMAIN;
  return reply;
}

std::string Encode(const ldns_pkt& query, const DnsAnswer& reply) {
  const Packet packet(ldns_pkt_new());
  ldns_pkt_set_id(packet.get(), ldns_pkt_id(&query));
  ldns_pkt_set_opcode(packet.get(), ldns_pkt_get_opcode(&query));
  ldns_pkt_set_rd(packet.get(), ldns_pkt_rd(&query));
  ldns_pkt_set_qr(packet.get(), true);
  ldns_pkt_set_aa(packet.get(), reply.authoritative);
  ldns_pkt_set_tc(packet.get(), reply.truncated);
  ldns_pkt_set_rcode(packet.get(), reply.code);
  if (ldns_pkt_edns(&query)) ldns_pkt_set_edns_udp_size(packet.get(), kMaxUdpBytes);
  if (reply.bad_version) ldns_pkt_set_edns_extended_rcode(packet.get(), kBadVersionUpperBits);
  const auto push = [&](ldns_pkt_section section, const ldns_rr* record) {
    ldns_pkt_push_rr(packet.get(), section, ldns_rr_clone(record));
  };
  if (ldns_rr_list_rr_count(ldns_pkt_question(&query)) == 1) {
    push(LDNS_SECTION_QUESTION, ldns_rr_list_rr(ldns_pkt_question(&query), 0));
  }
  for (const Record& record : reply.answers) push(LDNS_SECTION_ANSWER, record.get());
  for (const Record& record : reply.authority) push(LDNS_SECTION_AUTHORITY, record.get());
  for (const Record& record : reply.additional) push(LDNS_SECTION_ADDITIONAL, record.get());

  uint8_t* bytes = nullptr;
  size_t size = 0;
  if (ldns_pkt2wire(&bytes, packet.get(), &size) != LDNS_STATUS_OK) return "";
  const std::unique_ptr<uint8_t, Deleter<free>> owned(bytes);
  return {bytes, bytes + size};
}

// Returns null unless `message` is well formed.
Packet Decode(absl::string_view message) {
  ldns_pkt* packet = nullptr;
  const ldns_status status =
      ldns_wire2pkt(&packet, reinterpret_cast<const uint8_t*>(message.data()), message.size());
  return Packet(status == LDNS_STATUS_OK ? packet : nullptr);
}

}  // namespace

std::string DnsZone::Answer(absl::string_view message, DnsTransport transport) {
  // Answering a response could start a loop with another server.
  const auto* header = reinterpret_cast<const uint8_t*>(message.data());
  if (message.size() < LDNS_HEADER_SIZE || LDNS_QR_WIRE(header) != 0) return "";
  const Packet query = Decode(message);
  if (query == nullptr) {
    const Packet stand_in(ldns_pkt_new());
    ldns_pkt_set_id(stand_in.get(), LDNS_ID_WIRE(header));
    return Encode(*stand_in, {.code = LDNS_RCODE_FORMERR});
  }

  const size_t limit =
      transport == DnsTransport::kTcp
          ? kMaxTcpBytes
          : std::clamp<size_t>(ldns_pkt_edns_udp_size(query.get()), kPlainUdpBytes, kMaxUdpBytes);
  DnsAnswer reply = Resolve(*query, *snapshot_, limit, random_);
  std::string response = Encode(*query, reply);
  if (response.size() > limit && !reply.additional.empty()) {
    reply.additional.clear();
    response = Encode(*query, reply);
  }
  // A truncated response keeps the answers that fit, since some resolvers never try TCP.
  while (response.size() > limit && !reply.answers.empty()) {
    reply.truncated = true;
    reply.answers.resize(reply.answers.size() * limit / response.size());
    response = Encode(*query, reply);
  }
  return response;
}

}  // namespace berth
