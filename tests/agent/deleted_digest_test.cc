// Which failed pulls are blamed on the image, so that no other host is preferred for the next try.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/images/pull.h"
#include "base/check.h"
#include "base/file_descriptor.h"

namespace berth::agent {
namespace {

// Stands in for a Docker engine that has no image, and whose registry has none either.
class EngineWithoutImages {
 public:
  explicit EngineWithoutImages(const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    BERTH_CHECK(path.copy(address.sun_path, sizeof(address.sun_path) - 1) == path.size());
    BERTH_CHECK(bind(listener_.number(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) ==
                0);
    BERTH_CHECK(listen(listener_.number(), 1) == 0);
    thread_ = std::jthread([this] {
      while (true) {
        const FileDescriptor client(accept(listener_.number(), nullptr, nullptr));
        if (!client.ok()) return;
        Answer(client);
      }
    });
  }
  ~EngineWithoutImages() { shutdown(listener_.number(), SHUT_RDWR); }

 private:
  static void Answer(const FileDescriptor& client) {
    std::string request;
    while (!absl::StrContains(request, "\r\n\r\n")) {
      std::array<char, 1024> bytes{};
      const ssize_t count = read(client.number(), bytes.data(), bytes.size());
      if (count <= 0) return;
      request.append(bytes.data(), count);
    }
    const bool is_version = request.starts_with("GET /version");
    const std::string body = is_version ? R"({"ApiVersion": "1.43", "MinAPIVersion": "1.24"})"
                                        : R"({"message": "manifest unknown"})";
    const std::string reply =
        absl::StrCat("HTTP/1.1 ", is_version ? "200 OK" : "404 Not Found",
                     "\r\nConnection: close\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
    send(client.number(), reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  FileDescriptor listener_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread thread_;
};

absl::Status PullOfDeleted(const PullRequest& request) {
  std::string folder = testing::TempDir() + "berth-pull-XXXXXX";
  BERTH_CHECK(mkdtemp(folder.data()) != nullptr);
  const EngineWithoutImages engine(folder + "/engine");
  DockerClient client(folder + "/engine");
  const std::unique_ptr<ImageLedger> ledger = ImageLedger::Load(folder + "/images", "key").value();
  ImageServices images{.engine = client, .ledger = *ledger, .options = {}};
  absl::Status status = EnsureImage(images, request, {}).status();
  std::filesystem::remove_all(folder);
  return status;
}

TEST(DeletedImage, ATagFailsOnEveryHost) {
  EXPECT_EQ(PullOfDeleted({.image = "registry.test/app:1"}),
            absl::InvalidArgumentError("manifest unknown"));
}

TEST(DeletedImage, APinnedDigestMayStillRunOnAHostThatHasACopy) {
  PullRequest request{.image = "registry.test/app:1"};
  request.pin.set_digest("sha256:d");
  const absl::Status status = PullOfDeleted(request);
  EXPECT_EQ(status.code(), absl::StatusCode::kNotFound);
  EXPECT_THAT(std::string(status.message()),
              testing::StartsWith("manifest unknown (the tag is pinned to the digest"));
}

}  // namespace
}  // namespace berth::agent
