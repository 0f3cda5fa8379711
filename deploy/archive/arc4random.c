// What libstdc++ calls for std::random_device. glibc has had it only since 2.36.
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

__attribute__((visibility("hidden"))) uint32_t arc4random(void) {
  uint32_t number = 0;
  if (getentropy(&number, sizeof(number)) != 0) abort();
  return number;
}
