#pragma once

#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/wires/aws/aws_service.h"

namespace berth {

// The AWS services, and the method that serves each of their operations. Two services may have
// operations of the same name. It never changes, so any thread may use it.
class AwsRegistry {
 public:
  // `services` and `methods` must outlive the registry. It aborts if a method names a service that
  // is not listed, if a service gets two operations of one name, or if a route names no operation.
  AwsRegistry(std::span<const AwsService> services, const MethodTable& methods);

  std::span<const AwsService> services() const { return services_; }
  const MethodTable& methods() const { return methods_; }

  // Each of these returns null if `service` has no such operation.
  const Method* Find(const AwsService& service, absl::string_view operation) const;
  const Method* FindByLowerCase(const AwsService& service, absl::string_view operation) const;

 private:
  void Add(absl::string_view signing_name, const Method& method);

  using Key = std::pair<const AwsService*, std::string>;  // The operation is in lower case.

  const std::span<const AwsService> services_;
  const MethodTable& methods_;
  absl::flat_hash_map<Key, const Method*> operations_;
};

}  // namespace berth
