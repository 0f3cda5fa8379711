#include "server/audit/rotating_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"

namespace berth {

std::string RotatingFile::PathOf(int age) const {
  return absl::StrCat(stem_.string(), age == 0 ? "" : absl::StrCat(".", age), ".jsonl");
}

absl::Status RotatingFile::Failure(absl::string_view verb) const {
  const int cause = errno;
  return absl::ErrnoToStatus(cause, absl::StrCat("cannot ", verb, " ", Printable(PathOf(0))));
}

absl::Status RotatingFile::Open() {
  file_.reset();
  RETURN_IF_ERROR(MakePrivateFolder(stem_.parent_path()));
  FileDescriptor file(open(PathOf(0).c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!file.ok()) return Failure("open");
  size_ = std::max<int64_t>(lseek(file.number(), 0, SEEK_END), 0);
  // If a crash cut the last line short, it is ended here so that the next line stands alone.
  if (char last = '\n';
      size_ > 0 && pread(file.number(), &last, 1, size_ - 1) == 1 && last != '\n') {
    if (!WriteAll(file, "\n")) return Failure("write");
    ++size_;
  }
  RETURN_IF_ERROR(SyncFolderOf(PathOf(0)));
  file_.emplace(std::move(file));
  return absl::OkStatus();
}

absl::Status RotatingFile::Append(std::string& lines) {
  while (!lines.empty()) {
    if (!file_) RETURN_IF_ERROR(Open());
    const size_t room = std::max<int64_t>(max_file_bytes_ - size_, 0);
    size_t bytes = absl::string_view(lines).substr(0, room).rfind('\n') + 1;
    if (bytes == 0 && size_ > 0) {
      RETURN_IF_ERROR(Rotate());
      continue;
    }
    if (bytes == 0) bytes = lines.find('\n') + 1;
    if (!WriteAll(*file_, absl::string_view(lines).substr(0, bytes))) {
      absl::Status failure = Failure("write");
      // If even this fails, Open ends the broken line.
      [[maybe_unused]] const int cut = ftruncate(file_->number(), size_);
      file_.reset();
      return failure;
    }
    size_ += static_cast<int64_t>(bytes);
    unsynced_ = true;
    lines.erase(0, bytes);
  }
  return absl::OkStatus();
}

absl::Status RotatingFile::Sync() {
  if (!file_ || !std::exchange(unsynced_, false)) return absl::OkStatus();
  return fdatasync(file_->number()) == 0 ? absl::OkStatus() : Failure("sync");
}

absl::Status RotatingFile::Rotate() {
  RETURN_IF_ERROR(Sync());
  for (int age = kFiles - 1; age > 0; --age) {
    if (rename(PathOf(age - 1).c_str(), PathOf(age).c_str()) != 0 && errno != ENOENT) {
      return Failure("rotate");
    }
  }
  return Open();
}

}  // namespace berth
