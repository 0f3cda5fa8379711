#pragma once

#include <memory>
#include <type_traits>
#include <typeinfo>

#include "absl/container/flat_hash_map.h"
#include "base/check.h"

namespace berth {

// The objects that one engine is made of, by type: the kernel's own, those that the process gives
// it, and those that modules create. Constructors and handlers name the ones that they need as
// parameters, and the registry passes them in from here.
class Components {
 public:
  // The object must outlive the engine.
  template <typename T>
  void Provide(T& object) {
    Share(std::shared_ptr<T>(std::shared_ptr<void>(), &object));
  }

  template <typename T>
  void Share(std::shared_ptr<T> object) {
    const auto stored = std::const_pointer_cast<std::remove_const_t<T>>(std::move(object));
    BERTH_CHECK(objects_.emplace(&typeid(T), stored).second);
  }

  bool Has(const std::type_info& type) const { return objects_.contains(&type); }

  // Returns the argument for a parameter of this type. A reference requires that the component
  // exists, and a pointer is null if it does not.
  template <typename Parameter>
  Parameter Resolve() const {
    using T = std::remove_pointer_t<std::remove_reference_t<Parameter>>;
    const auto found = objects_.find(&typeid(T));
    T* object = found == objects_.end() ? nullptr : static_cast<T*>(found->second.get());
    if constexpr (std::is_pointer_v<Parameter>) {
      return object;
    } else {
      BERTH_CHECK(object != nullptr);
      return *object;
    }
  }

 private:
  absl::flat_hash_map<const std::type_info*, std::shared_ptr<void>> objects_;
};

}  // namespace berth
