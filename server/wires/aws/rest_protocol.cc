#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/check.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/ec2_query.h"
#include "codec/json.h"
#include "server/rpc/errors.h"
#include "server/wires/aws/protocols.h"

namespace berth {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Halves = std::pair<absl::string_view, absl::string_view>;

constexpr char kRestContentType[] = "application/json";

// The parts of a RestRoute's pattern, such as "/tags/", "resourceArn" and "tagKeys".
struct RoutePattern {
  explicit RoutePattern(absl::string_view pattern) {
    const Halves path_and_query = absl::StrSplit(pattern, absl::MaxSplits('?', 1));
    const Halves path = absl::StrSplit(path_and_query.first, absl::MaxSplits('{', 1));
    literal = path.first;
    label = absl::StripSuffix(path.second, "}");
    query = path_and_query.second;
  }

  bool Matches(absl::string_view path) const {
    return label.empty() ? path == literal : absl::StartsWith(path, literal);
  }

  absl::string_view literal;
  absl::string_view label;
  absl::string_view query;
};

// Sets the field called `name` from a part of the URL, or appends to it if it is a list.
absl::Status SetFromUrl(absl::string_view name, absl::string_view encoded, Message& input) {
  ASSIGN_OR_RETURN(std::string value, PercentDecoded(name, encoded));
  const FieldDescriptor* field = nullptr;
  for (int i = 0; i < input.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* each = input.GetDescriptor()->field(i);
    if (absl::EqualsIgnoreCase(each->json_name(), name)) field = each;
  }
  BERTH_CHECK(field != nullptr);
  const google::protobuf::Reflection& reflection = *input.GetReflection();
  if (field->is_repeated()) {
    reflection.AddString(&input, field, std::move(value));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    reflection.SetString(&input, field, std::move(value));
  } else if (int32_t number = 0; absl::SimpleAtoi(value, &number)) {
    reflection.SetInt32(&input, field, number);
  } else {
    return InvalidParameter(name, Quote(value), " is not a whole number");
  }
  return absl::OkStatus();
}

absl::StatusOr<MessagePtr> ReadRoutedInput(const HttpRequest& request, const RestRoute& route,
                                           const Method& method) {
  const RoutePattern pattern(route.pattern);
  // The URL is read into a message of its own, so that its values win over the body's.
  const MessagePtr from_url(method.request_prototype->New());
  if (!pattern.label.empty()) {
    RETURN_IF_ERROR(
        SetFromUrl(pattern.label, absl::StripPrefix(request.path, pattern.literal), *from_url));
  }
  for (const absl::string_view name : absl::StrSplit(pattern.query, '&', absl::SkipEmpty())) {
    for (absl::string_view pair : absl::StrSplit(request.query, '&')) {
      if (!absl::ConsumePrefix(&pair, name) || !absl::ConsumePrefix(&pair, "=")) continue;
      RETURN_IF_ERROR(SetFromUrl(name, absl::StrReplaceAll(pair, {{"+", " "}}), *from_url));
    }
  }
  MessagePtr input(method.request_prototype->New());
  if (route.verb == "POST" || route.verb == "PUT") {
    RETURN_IF_ERROR((route.read_body ? route.read_body : FromAwsJson)(request.body, *input));
  }
  input->MergeFrom(*from_url);
  return input;
}

// Returns an error such as 'tags take GET, POST or DELETE, not "PUT"'.
absl::Status WrongVerb(std::span<const RestRoute* const> routes, absl::string_view verb) {
  const absl::string_view path = absl::StripSuffix(RoutePattern(routes[0]->pattern).literal, "/");
  std::string message = absl::StrCat(path.substr(path.rfind('/') + 1), " take ", routes[0]->verb);
  for (size_t i = 1; i < routes.size(); ++i) {
    absl::StrAppend(&message, i + 1 < routes.size() ? ", " : " or ", routes[i]->verb);
  }
  return absl::InvalidArgumentError(absl::StrCat(message, ", not ", Quote(verb)));
}

}  // namespace

bool OwnsPath(const RestJsonProtocol& protocol, absl::string_view path) {
  if (!protocol.operation_prefix.empty()) return absl::StartsWith(path, protocol.operation_prefix);
  return std::ranges::any_of(protocol.routes, [&](const RestRoute& route) {
    return RoutePattern(route.pattern).Matches(path);
  });
}

AwsCall ReadRestCall(const AwsRegistry& registry, const AwsService& service,
                     const HttpRequest& request) {
  const auto& [operation_prefix, routes] = std::get<RestJsonProtocol>(service.protocol);
  std::vector<const RestRoute*> other_verbs;
  for (const RestRoute& route : routes) {
    if (!RoutePattern(route.pattern).Matches(request.path)) continue;
    if (route.verb == request.method) {
      const Method* method = registry.Find(service, route.operation);
      return {method, ReadRoutedInput(request, route, *method), &route};
    }
    other_verbs.push_back(&route);
  }
  if (!other_verbs.empty()) return {nullptr, WrongVerb(other_verbs, request.method)};

  const absl::string_view operation = absl::StripPrefix(request.path, operation_prefix);
  const Method* method = registry.FindByLowerCase(service, operation);
  if (method != nullptr && std::ranges::count(routes, absl::string_view(method->descriptor->name()),
                                              &RestRoute::operation) == 0) {
    return {method, ReadPostedInput(request, *method)};
  }
  return {nullptr, UnservedOperation(service, absl::StrCat("the ", service.name, " operation ",
                                                           Quote(operation)))};
}

HttpResponse RestResponse(const AwsService& service, const RestRoute* route,
                          const absl::StatusOr<MessagePtr>& result) {
  if (result.ok()) {
    const bool has_own_shape = route != nullptr && route->write_body != nullptr;
    return {
        .content_type = kRestContentType,
        .body = has_own_shape ? route->write_body(**result) : ToJson(**result, JsonDialect::kAws)};
  }
  const AwsError error = service.error_of(result.status());
  return {.status = error.http_status,
          .content_type = kRestContentType,
          .headers = {{"x-amzn-ErrorType", error.exception}},
          .body = absl::StrCat("{\"message\":", JsonString(result.status().message()), "}")};
}

}  // namespace berth
