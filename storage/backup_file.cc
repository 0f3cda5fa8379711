#include "storage/backup_file.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/status.h"
#include "base/text.h"
#include "model/state_tables.h"
#include "storage/data_folder.h"

namespace berth {
namespace {

using absl::StrCat;
using store::v1::BackupFrame;

constexpr absl::string_view kMagic = "berth backup ";
constexpr int kFileVersion = 1;
constexpr size_t kSizeBytes = 8;
constexpr size_t kDigestBytes = 32;
constexpr uint64_t kMaxFrameBytes = uint64_t{64} << 20;

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

File OpenToRead(const std::string& path) { return {std::fopen(path.c_str(), "rbe"), std::fclose}; }

// Reads the file's first line, but no more bytes than a backup's first line can have.
std::string FirstLine(FILE* file) {
  std::string line;
  for (int byte = 0; line.size() < 32 && byte != '\n' && (byte = std::fgetc(file)) != EOF;) {
    line += static_cast<char>(byte);
  }
  return line;
}

class Reader {
 public:
  Reader(FILE* file, const std::string& name) : file_(file), name_(Quote(name)) {}

  uint64_t offset() const { return offset_; }

  absl::Status ReadMagic() {
    const std::string line = FirstLine(file_);
    offset_ = line.size();
    if (std::ferror(file_) != 0) return Unreadable();
    if (line.empty()) return absl::DataLossError(StrCat(name_, " is empty; use another backup"));
    const bool begins = absl::StartsWith(line, kMagic) || absl::StartsWith(kMagic, line);
    if (begins && !line.ends_with('\n') && std::feof(file_) != 0) return Truncated();
    int version = 0;
    if (!begins || !absl::SimpleAtoi(line.substr(kMagic.size()), &version) || version < 1) {
      return absl::InvalidArgumentError(
          StrCat(name_, " is not a Berth backup; give a file that `berth backup` wrote"));
    }
    if (version == kFileVersion) return absl::OkStatus();
    return absl::FailedPreconditionError(
        StrCat(name_, " has backup layout ", version, ", from a newer version of Berth; this one ",
               "reads layout ", kFileVersion, ". Use the newer version"));
  }

  absl::StatusOr<BackupFrame> ReadFrame() {
    frame_offset_ = offset_;
    ASSIGN_OR_RETURN(const std::string size, Read(kSizeBytes));
    if (ReadBigEndian(size) > kMaxFrameBytes) return Damaged("has an impossible size");
    ASSIGN_OR_RETURN(const std::string bytes, Read(ReadBigEndian(size)));
    ASSIGN_OR_RETURN(const std::string digest, Read(kDigestBytes));
    digest_ = Sha256(digest_ + bytes);
    if (digest != digest_) return Damaged("fails its checksum");
    BackupFrame frame;
    if (!frame.ParseFromString(bytes)) return Damaged("cannot be read");
    return frame;
  }

  bool AtEnd() { return std::fgetc(file_) == EOF; }

  absl::Status Damaged(absl::string_view how) const {
    return absl::DataLossError(StrCat(name_, " is damaged: the frame at byte ",
                                      WithCommas(static_cast<int64_t>(frame_offset_)), " ", how,
                                      "; use another backup"));
  }

 private:
  absl::StatusOr<std::string> Read(size_t count) {
    std::string bytes(count, '\0');
    const size_t got = std::fread(bytes.data(), 1, count, file_);
    offset_ += got;
    if (got == count) return bytes;
    return std::ferror(file_) != 0 ? Unreadable() : Truncated();
  }

  absl::Status Truncated() const {
    return absl::DataLossError(StrCat(name_, " is truncated: it ends after ",
                                      Counted(static_cast<int64_t>(offset_), "byte"),
                                      "; copy it again, or use another backup"));
  }

  absl::Status Unreadable() const {
    return absl::InvalidArgumentError(StrCat("cannot read ", name_, ": ", std::strerror(errno)));
  }

  FILE* const file_;
  const std::string name_;
  uint64_t offset_ = 0;
  uint64_t frame_offset_ = 0;
  std::string digest_;
};

}  // namespace

absl::StatusOr<std::string> BackupEncoder::Opening() {
  ASSIGN_OR_RETURN(const std::optional<std::string> stored, snapshot_.Get(kMetaTable.RowKey()));
  store::v1::Meta meta;
  RETURN_IF_ERROR(ParseRecord(stored.value_or(""), meta));
  BackupFrame frame;
  store::v1::BackupHeader& header = *frame.mutable_header();
  header.set_store_format(kFormatVersion);
  header.set_store_id(meta.store_id());
  header.set_sequence(snapshot_.opening_sequence());
  header.set_taken_at(absl::ToUnixMicros(taken_at_));
  header.set_server_version(BERTH_VERSION);
  next_key_ = std::string(1, kFirstTableId);
  return StrCat(kMagic, kFileVersion, "\n", Framed(frame));
}

absl::StatusOr<std::string> BackupEncoder::Next() {
  if (next_key_.empty()) return Opening();
  BackupFrame frame;
  size_t bytes = 0;
  while (bytes < kPartBytes && next_key_.front() <= kLastTableId) {
    std::string resume_at(1, static_cast<char>(next_key_.front() + 1));
    RETURN_IF_ERROR(snapshot_.Scan(next_key_, Direction::kForward,
                                   [&](absl::string_view key, absl::string_view value) {
                                     store::v1::BackupRow& row = *frame.mutable_rows()->add_rows();
                                     row.set_key(key.data(), key.size());
                                     row.set_value(value.data(), value.size());
                                     bytes += key.size() + value.size();
                                     if (bytes >= kPartBytes) resume_at = Joined(key, "");
                                     return bytes < kPartBytes;
                                   }));
    next_key_ = std::move(resume_at);
  }
  rows_ += frame.rows().rows_size();
  done_ = !frame.has_rows();
  if (done_) frame.mutable_end()->set_rows(rows_);
  return Framed(frame);
}

std::string BackupEncoder::Framed(const BackupFrame& frame) {
  const std::string bytes = frame.SerializeAsString();
  digest_ = Sha256(digest_ + bytes);
  return StrCat(BigEndian(bytes.size()), bytes, digest_);
}

absl::StatusOr<BackupSummary> ReadBackup(const std::string& path, const std::string& name,
                                         RowsVisitor visit) {
  const File file = OpenToRead(path);
  if (file == nullptr) return absl::ErrnoToStatus(errno, StrCat("cannot read ", Quote(name)));
  Reader reader(file.get(), name);
  RETURN_IF_ERROR(reader.ReadMagic());
  ASSIGN_OR_RETURN(BackupFrame frame, reader.ReadFrame());
  if (!frame.has_header()) return reader.Damaged("is not a header");
  BackupSummary summary{.header = frame.header()};
  std::string last_key;
  while (true) {
    ASSIGN_OR_RETURN(frame, reader.ReadFrame());
    if (!frame.has_rows()) break;
    for (const store::v1::BackupRow& row : frame.rows().rows()) {
      if (row.key() <= last_key || row.key().front() < kFirstTableId ||
          row.key().front() > kLastTableId) {
        return reader.Damaged("has a key that is out of place");
      }
      last_key = row.key();
      ++summary.rows;
    }
    RETURN_IF_ERROR(visit(summary.header, *frame.mutable_rows()));
  }
  if (!frame.has_end() || frame.end().rows() != summary.rows || !reader.AtEnd()) {
    return reader.Damaged("should end the file, and does not");
  }
  summary.bytes = reader.offset();
  return summary;
}

absl::StatusOr<BackupSummary> CheckBackup(const std::string& path, const std::string& name) {
  return ReadBackup(path, name, [](const auto&, auto&) { return absl::OkStatus(); });
}

bool LooksLikeBackup(const std::string& path) {
  const File file = OpenToRead(path);
  return file != nullptr && absl::StartsWith(FirstLine(file.get()), kMagic);
}

}  // namespace berth
