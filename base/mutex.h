#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

// The standard mutex and lock, with the annotations that let clang check who holds what. Mark each
// guarded member with ABSL_GUARDED_BY, and each function or lambda that needs the lock with
// ABSL_EXCLUSIVE_LOCKS_REQUIRED. scripts/lint then fails on a use without the lock.
namespace berth {

class ABSL_LOCKABLE Mutex : public std::mutex {};

// Works with std::condition_variable and std::condition_variable_any.
class ABSL_SCOPED_LOCKABLE MutexLock : public std::unique_lock<std::mutex> {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : unique_lock(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() {}

  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { unlock(); }
};

}  // namespace berth
