// planted_bugs NAME commits one bug, which scripts/sanitize must see before it trusts a clean run.

#include <climits>
#include <memory>
#include <string>
#include <thread>

int main(int argc, char** argv) {
  const std::string bug = argc > 1 ? argv[1] : "";
  volatile int value = INT_MAX;
  if (bug == "use-after-free") {
    auto owner = std::make_unique<int>();
    const int* dangling = owner.get();
    owner.reset();
    value = *dangling;
  } else if (bug == "leak") {
    // On a thread that ends, so that no stack is left with the address.
    std::jthread([&] { value = *new int(); });
  } else if (bug == "overflow") {
    value = value + argc;
  } else if (bug == "race") {
    const std::jthread other([&] { value = 1; });
    value = 2;
  }
}
