// A fuzzer with a planted bug, which shows that replaying the seeds can fail.

#include <cstdlib>
#include <string_view>

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (std::string_view(data, size).find('{') != std::string_view::npos) std::abort();
  return 0;
}
