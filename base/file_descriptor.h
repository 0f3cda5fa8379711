#pragma once

#include <unistd.h>

#include <utility>

namespace berth {

// Owns a file descriptor, which is negative if the call that should have made it failed.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~FileDescriptor() { Close(); }

  bool ok() const { return number_ >= 0; }
  int number() const { return number_; }

  void Close() {
    if (ok()) close(std::exchange(number_, -1));
  }

 private:
  int number_;
};

}  // namespace berth
