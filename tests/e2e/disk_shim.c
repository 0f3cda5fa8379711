// Preloaded into a test's server, it stands between RocksDB and the disk's syncs. The test steers
// it through the folder $DISK_SHIM_DIR:
//
//   stall         While this exists, syncs wait.
//   fail.SUFFIX   The next sync of a file with that suffix fails, and removes this. As on Linux,
//   the
//                 one after it reports success.
//   NAME.synced   Written here: how many bytes of the log NAME would survive a power cut.

#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char* Control(char path[PATH_MAX], const char* stem, const char* suffix) {
  snprintf(path, PATH_MAX, "%s/%s%s", getenv("DISK_SHIM_DIR"), stem, suffix);
  return path;
}

// A link is made whole or not at all, whenever the process is killed.
static void NoteSynced(const char* name, off_t size) {
  char text[32], draft[PATH_MAX], note[PATH_MAX];
  snprintf(text, sizeof(text), "%lld", (long long)size);
  unlink(Control(draft, name, ".draft"));
  if (symlink(text, draft) != 0 || rename(draft, Control(note, name, ".synced")) != 0) abort();
}

static int Sync(long call, int descriptor) {
  char path[PATH_MAX], file[PATH_MAX] = {0};
  struct stat before;
  snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
  if (readlink(path, file, sizeof(file) - 1) < 0 || fstat(descriptor, &before) != 0) return -1;
  const char* name = basename(file);
  const char* suffix = strchrnul(name, '.');

  while (access(Control(path, "stall", ""), F_OK) == 0) usleep(10000);
  if (unlink(Control(path, "fail", suffix)) == 0) {
    errno = EIO;
    return -1;
  }
  const int result = syscall(call, descriptor);
  if (result == 0 && strcmp(suffix, ".log") == 0) NoteSynced(name, before.st_size);
  return result;
}

int fsync(int descriptor) { return Sync(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { return Sync(SYS_fdatasync, descriptor); }
