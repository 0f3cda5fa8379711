#include "server/ha/shared_master_key.h"

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "server/auth/master_key.h"

namespace berth {
namespace {

constexpr absl::Duration kKeyFetchTimeout = absl::Seconds(3);

absl::StatusOr<std::string> CheckOf(const std::filesystem::path& file) {
  return MasterKey(file).Derive("log identity");
}

}  // namespace

absl::StatusOr<std::string> SharedMasterKey::Propose() {
  made_here_ |= !exists();
  return CheckOf(file_);
}

absl::StatusOr<bool> SharedMasterKey::Verify(const std::string& check) {
  if (verified_) return true;
  if (!exists()) return false;
  ASSIGN_OR_RETURN(const std::string own, CheckOf(file_));
  verified_ = own == check;
  if (verified_) return true;
  if (!made_here_) {
    return absl::FailedPreconditionError(
        absl::StrCat("the master key ", Printable(file_.string()),
                     " is not the cluster's. Copy that of another ",
                     "server, or move this one away so that the server fetches it"));
  }
  // Another server created the log first. Nothing has been encrypted with this key, so it can go.
  RETURN_IF_ERROR(RemoveFile(file_));
  made_here_ = false;
  return false;
}

absl::Status SharedMasterKey::Fetch(const PeerDialInfo& source, const std::stop_token& stop) {
  const std::unique_ptr<PeerStream> stream = PeerStream::Dial(source, kKeyFetchTimeout, stop);
  std::string key;
  for (peer::v1::OpenResponse response; stream->Read(response);) key = response.master_key();
  if (const absl::Status ended = stream->Finish(); !ended.ok()) {
    return absl::UnavailableError(absl::StrCat("cannot copy the master key: ", ended.message()));
  }
  RETURN_IF_ERROR(MakePrivateFolder(file_.parent_path()));
  RETURN_IF_ERROR(WriteFile(file_, key));
  Log(LogLevel::kInfo, "copied the master key",
      {{"from", source.address}, {"file", file_.string()}});
  return absl::OkStatus();
}

absl::StatusOr<std::string> SharedMasterKey::Share() const {
  if (!verified_) return absl::UnavailableError("it does not have the key either");
  return ReadTextFile(file_);
}

// A file that cannot be examined counts as existing, so that reading it reports the reason.
bool SharedMasterKey::exists() const {
  std::error_code error;
  return std::filesystem::exists(file_, error) || error;
}

}  // namespace berth
