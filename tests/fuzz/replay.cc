// NAME_replay FOLDER gives each file in FOLDER to a fuzzer once, in a build without libFuzzer. A
// fuzzer aborts at an input that breaks one of its checks.

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size);

int main(int argc, char** argv) {
  std::error_code error;
  int replayed = 0;
  for (const auto& entry : std::filesystem::directory_iterator(argc == 2 ? argv[1] : "", error)) {
    std::cerr << entry.path().string() << '\n';
    std::ifstream file(entry.path(), std::ios::binary);
    if (!file) return 1;
    const std::string input(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(input.data(), input.size());
    ++replayed;
  }
  if (replayed > 0) return 0;
  std::cerr << "Give a folder that holds at least one input.\n";
  return 1;
}
