#include "storage/replication/log_entry.h"

#include <lz4.h>

#include <utility>

#include "base/check.h"
#include "berth/store/v1/log.pb.h"

namespace berth {
namespace {

// An encoded LogPart takes at most this many bytes besides its data.
constexpr size_t kPartFramingBytes = 16;
// LZ4 cannot compress anything by a higher ratio than this.
constexpr uint64_t kMaxCompression = 256;

std::string Compressed(const std::string& plain) {
  BERTH_CHECK(plain.size() <= LZ4_MAX_INPUT_SIZE);
  const int size = static_cast<int>(plain.size());
  std::string packed(LZ4_compressBound(size), '\0');
  packed.resize(
      LZ4_compress_default(plain.data(), packed.data(), size, static_cast<int>(packed.size())));
  return packed;
}

bool Unpack(const store::v1::LogEntry& entry, store::v1::LogWrites& writes) {
  const std::string& packed = entry.compressed();
  if (entry.size() > LZ4_MAX_INPUT_SIZE || entry.size() > packed.size() * kMaxCompression) {
    return false;
  }
  std::string plain(entry.size(), '\0');
  const int size = static_cast<int>(plain.size());
  return LZ4_decompress_safe(packed.data(), plain.data(), static_cast<int>(packed.size()), size) ==
             size &&
         writes.ParseFromString(plain);
}

absl::Status Unreadable() { return absl::DataLossError("one of its entries cannot be read"); }

}  // namespace

std::vector<std::string> EncodeEntry(const LogEntry& entry, size_t max_part_bytes) {
  google::protobuf::Arena arena;
  auto& writes = *google::protobuf::Arena::CreateMessage<store::v1::LogWrites>(&arena);
  for (const auto& [key, value] : entry.writes) {
    store::v1::LogWrite& write = *writes.add_writes();
    write.set_key(key);
    if (value) write.set_value(*value);
  }
  const std::string plain = writes.SerializeAsString();
  store::v1::LogEntry whole;
  whole.set_previous_term(entry.previous_term);
  whole.set_term(entry.term);
  whole.set_size(plain.size());
  whole.set_compressed(Compressed(plain));

  const std::string data = whole.SerializeAsString();
  const size_t step = max_part_bytes - kPartFramingBytes;
  std::vector<std::string> parts;
  for (size_t at = 0; at < data.size(); at += step) {
    store::v1::LogPart part;
    part.set_data(data.substr(at, step));
    part.set_continues(at + step < data.size());
    parts.push_back(part.SerializeAsString());
  }
  return parts;
}

absl::StatusOr<std::optional<LogEntry>> EntryDecoder::Add(const std::string& encoded) {
  store::v1::LogPart part;
  if (!part.ParseFromString(encoded)) return Unreadable();
  data_ += part.data();
  if (part.continues()) return std::nullopt;

  store::v1::LogEntry whole;
  store::v1::LogWrites writes;
  if (!whole.ParseFromString(std::exchange(data_, {})) || !Unpack(whole, writes)) {
    return Unreadable();
  }
  LogEntry entry{whole.previous_term(), whole.term()};
  entry.writes.reserve(writes.writes_size());
  for (store::v1::LogWrite& write : *writes.mutable_writes()) {
    if (write.key().empty()) return Unreadable();
    entry.writes.push_back({std::move(*write.mutable_key())});
    if (write.has_value()) entry.writes.back().value = std::move(*write.mutable_value());
  }
  return entry;
}

}  // namespace berth
