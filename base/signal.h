#pragma once

#include <functional>
#include <utility>
#include <vector>

namespace berth {

// Tells subscribers that something has changed. They are called at once, on the caller's thread, in
// the order in which they connected, so a simulated run replays exactly. A subscriber cannot
// disconnect, and must stay alive for as long as the signal can be emitted.
template <typename... Args>
class Signal {
 public:
  void Connect(std::function<void(Args...)> subscriber) {
    subscribers_.push_back(std::move(subscriber));
  }

  template <typename Object>
  void Connect(Object* object, void (Object::*method)(Args...)) {
    Connect([object, method](Args... args) { (object->*method)(args...); });
  }

  void Emit(Args... args) const {
    for (const auto& subscriber : subscribers_) subscriber(args...);
  }

 private:
  std::vector<std::function<void(Args...)>> subscribers_;
};

}  // namespace berth
