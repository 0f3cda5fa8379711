#include "server/wires/aws/aws_registry.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/check.h"
#include "berth/v1/options.pb.h"

namespace berth {

AwsRegistry::AwsRegistry(std::span<const AwsService> services, const MethodTable& methods)
    : services_(services), methods_(methods) {
  for (const Method& method : methods.methods()) {
    const google::protobuf::MethodDescriptor& rpc = *method.descriptor;
    const std::string& names = rpc.options().HasExtension(v1::aws)
                                   ? rpc.options().GetExtension(v1::aws)
                                   : rpc.service()->options().GetExtension(v1::default_aws);
    for (const absl::string_view name : absl::StrSplit(names, ' ', absl::SkipEmpty())) {
      if (name != "none") Add(name, method);
    }
  }
  for (const AwsService& service : services_) {
    const auto* rest = std::get_if<RestJsonProtocol>(&service.protocol);
    if (rest == nullptr) continue;
    for (const RestRoute& route : rest->routes) {
      BERTH_CHECK(Find(service, route.operation) != nullptr);
    }
  }
}

const Method* AwsRegistry::Find(const AwsService& service, absl::string_view operation) const {
  const Method* method = FindByLowerCase(service, absl::AsciiStrToLower(operation));
  return method != nullptr && method->descriptor->name() == operation ? method : nullptr;
}

const Method* AwsRegistry::FindByLowerCase(const AwsService& service,
                                           absl::string_view operation) const {
  const auto found = operations_.find(Key(&service, operation));
  return found == operations_.end() ? nullptr : found->second;
}

void AwsRegistry::Add(absl::string_view signing_name, const Method& method) {
  const auto service = std::ranges::find(services_, signing_name, &AwsService::signing_name);
  BERTH_CHECK(service != services_.end());
  const Key key(&*service, absl::AsciiStrToLower(method.descriptor->name()));
  const bool is_new = operations_.emplace(key, &method).second;
  BERTH_CHECK(is_new);
}

}  // namespace berth
