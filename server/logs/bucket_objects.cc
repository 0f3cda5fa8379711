#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <utility>

#include <pugixml.hpp>
#include "base/crypto.h"
#include "base/http/http_client.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/config/v1/config.pb.h"
#include "server/drivers/aws_credentials.h"
#include "server/logs/object_store.h"

namespace berth {
namespace {

constexpr absl::Duration kBucketTimeout = absl::Seconds(20);
constexpr size_t kLongestBucketError = 400;

// Speaks S3's protocol, with the bucket's name in the path.
class BucketObjects final : public ObjectStore {
 public:
  BucketObjects(config::v1::LogBucket bucket, std::stop_token stop)
      : bucket_(std::move(bucket)), stop_(std::move(stop)) {}

  absl::Status Put(const std::string& name, std::string bytes) override {
    return Send({.method = "PUT", .target = PathOf(name), .body = std::move(bytes)}).status();
  }

  absl::StatusOr<std::string> Get(const std::string& name,
                                  std::optional<Range> range) const override {
    HttpClientRequest request{.target = PathOf(name)};
    if (range) {
      request.headers.push_back(
          absl::StrCat("Range: bytes=", range->offset, "-", range->offset + range->size - 1));
    }
    return Send(std::move(request));
  }

  absl::Status Delete(const std::string& name) override {
    const absl::Status status = Send({.method = "DELETE", .target = PathOf(name)}).status();
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) const override {
    std::vector<std::string> names;
    std::string token;
    do {
      // curl signs the query as it is written, so its parameters must be in order.
      ASSIGN_OR_RETURN(
          const std::string body,
          Send({.target = absl::StrCat(
                    "?", token.empty() ? "" : "continuation-token=" + UrlEscape(token) + "&",
                    "list-type=2&prefix=", UrlEscape(bucket_.prefix() + folder + "/"))}));
      pugi::xml_document document;
      const bool parsed = document.load_buffer(body.data(), body.size());
      const pugi::xml_node page = document.child("ListBucketResult");
      if (!parsed || !page) return Failure("its listing is not S3's: " + Quote(body));
      for (const pugi::xml_node object : page.children("Contents"))
        names.emplace_back(absl::StripPrefix(object.child_value("Key"), bucket_.prefix()));
      token = page.child("IsTruncated").text().as_bool() ? page.child_value("NextContinuationToken")
                                                         : "";
    } while (!token.empty());
    std::ranges::sort(names);
    return names;
  }

  absl::Duration write_interval() const override { return absl::Milliseconds(500); }

 private:
  std::string PathOf(const std::string& name) const {
    return "/" + UrlEscape(bucket_.prefix() + name, "/");
  }

  absl::Status Failure(absl::string_view cause) const {
    return absl::UnavailableError(absl::StrCat("cannot use the bucket ", bucket_.name(), " at ",
                                               bucket_.endpoint(), ": ",
                                               Excerpt(cause, kLongestBucketError)));
  }

  absl::StatusOr<std::string> Send(HttpClientRequest request) const {
    const absl::StatusOr<AwsCredentials> credentials = FindAwsCredentials();
    if (!credentials.ok()) return Failure(credentials.status().message());
    HttpOrigin origin =
        AwsOrigin(absl::StrCat(absl::StripSuffix(bucket_.endpoint(), "/"), "/", bucket_.name()),
                  bucket_.region() + ":s3", *credentials, request);
    request.content_type = "application/octet-stream";
    request.headers.push_back("x-amz-content-sha256: " + Sha256Hex(request.body));
    request.answer_timeout = request.idle_timeout = kBucketTimeout;
    std::string body;
    request.on_body = [&](absl::string_view piece) {
      absl::StrAppend(&body, piece);
      return true;
    };
    const absl::StatusOr<HttpClientResponse> response = SendHttp(origin, request, stop_);
    if (!response.ok()) return Failure(response.status().message());
    if (response->code / 100 == 2) return body;

    pugi::xml_document document;
    document.load_buffer(response->body.data(), response->body.size());
    const pugi::xml_node error = document.child("Error");
    const absl::string_view code = error.child_value("Code");
    if (code == "NoSuchKey") return absl::NotFoundError("the bucket lacks " + request.target);
    return Failure(
        absl::StrCat("HTTP status ", response->code, " ", code, " ", error.child_value("Message")));
  }

  const config::v1::LogBucket bucket_;
  const std::stop_token stop_;
};

}  // namespace

std::unique_ptr<ObjectStore> ObjectsInBucket(const config::v1::LogBucket& bucket,
                                             std::stop_token stop) {
  return std::make_unique<BucketObjects>(bucket, std::move(stop));
}

}  // namespace berth
