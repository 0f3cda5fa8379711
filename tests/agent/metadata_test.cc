#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "agent/metadata/address.h"
#include "agent/metadata/listener.h"

namespace berth::agent {
namespace {

TEST(MetadataPaths, ProveOneContainerOfOneTaskOnOneHost) {
  const std::string path = MetadataPath("key", "7f3a", 1);
  const std::optional<MetadataQuery> query = ParseMetadataPath("key", path + "/task/stats");
  ASSERT_TRUE(query);
  EXPECT_EQ(query->task_id, "7f3a");
  EXPECT_EQ(query->index, 1);
  EXPECT_EQ(query->page, MetadataQuery::Page::kTaskStats);
  EXPECT_TRUE(ParseMetadataPath("key", path + "/"));

  EXPECT_FALSE(ParseMetadataPath("another key", path));
  for (const char* other : {"7f3b-1-", "7f3a-0-", "7f3a-01-", "7f3a--1-", "-1-"}) {
    EXPECT_FALSE(ParseMetadataPath("key", absl::StrReplaceAll(path, {{"7f3a-1-", other}})))
        << other;
  }
  for (size_t length = 0; length < path.size(); ++length) {
    EXPECT_FALSE(ParseMetadataPath("key", path.substr(0, length))) << length;
  }
}

TEST(MetadataAddresses, AreOneHostsOwnAndNeverLinkLocal) {
  EXPECT_EQ(ParseMetadataAddress("172.17.0.1").value(), "172.17.0.1:51679");
  EXPECT_EQ(ParseMetadataAddress("10.0.0.1:80").value(), "10.0.0.1:80");
  for (const char* text : {"169.254.0.1", "169.254.255.254:80", "0.0.0.0", "224.0.0.1", "localhost",
                           "10.0.0.1:", "10.0.0.1:0", "10.0.0.1:65536", ""}) {
    EXPECT_TRUE(absl::IsInvalidArgument(ParseMetadataAddress(text).status())) << text;
  }
}

}  // namespace
}  // namespace berth::agent
