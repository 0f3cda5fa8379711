#include "server/rpc/field_rules.h"

#include "tests/rules/definitions.h"

namespace berth {
namespace {

std::string StringFault(const Sketch& sketch) {
  return std::string(CheckStrings(RequestFor(sketch)).message());
}

TEST(CheckStrings, TakesEachChoiceAndNoPartOfOne) {
  EXPECT_EQ(StringFault({.task = "networkMode: 'none', requiresCompatibilities: ['EC2']"}), "");
  for (const char* mode : {"'bri'", "'bridge host'", "'HOST'"}) {
    EXPECT_NE(StringFault({.task = absl::StrCat("networkMode: ", mode)}), "") << mode;
  }
}

TEST(CheckStrings, NamesThePathAndTheChoices) {
  EXPECT_EQ(StringFault({.side = "portMappings: [{}, {protocol: 'sctp'}]"}),
            R"(containerDefinitions[1].portMappings[1].protocol: "sctp" is not valid; )"
            "use one of: tcp, udp");
  EXPECT_EQ(StringFault({"linuxParameters: {devices: [{permissions: ['read', 'run']}]}"}),
            R"(containerDefinitions[0].linuxParameters.devices[0].permissions[1]: "run" is not )"
            "valid; use one of: read, write, mknod");
}

TEST(CheckStrings, FindsANulInListsAndInBothHalvesOfAMapEntry) {
  EXPECT_EQ(StringFault({R"(command: ['a', 'b\u0000'])"}),
            R"(containerDefinitions[0].command[1]: "b\x00" holds a NUL character; remove it)");
  EXPECT_PRED2(absl::StartsWith, StringFault({R"(dockerLabels: {a: '\u0000'})"}),
               R"(containerDefinitions[0].dockerLabels["a"]: )");
  EXPECT_PRED2(absl::StartsWith, StringFault({R"(dockerLabels: {'\u0000': 'a'})"}),
               R"(containerDefinitions[0].dockerLabels["\x00"]: )");
}

TEST(CheckName, TakesLettersDigitsHyphensAndUnderscores) {
  EXPECT_TRUE(CheckName("f", "Web_2-a").ok());
  EXPECT_TRUE(CheckName("f", std::string(255, 'a')).ok());
  for (const std::string& name : std::vector<std::string>{"", "a.b", "é", std::string(256, 'a')}) {
    ExpectError(CheckName("f", name), "InvalidParameterException", "f: ");
  }
}

TEST(FieldRules, IncludeTheirBoundsAndStateThem) {
  EXPECT_TRUE(CheckLength("f", "日本語", 3).ok());
  EXPECT_EQ(CheckLength("f", "abcd", 3).message(), R"(f: "abcd" has 4 characters; use at most 3)");
  EXPECT_TRUE(CheckRange("f", 1, 1, 1).ok());
  EXPECT_EQ(CheckRange("f", 0, 1, 1000).message(), "f: 0 is out of range; use 1 to 1,000");
  EXPECT_TRUE(CheckCount("f", 1, 1, 1).ok());
  EXPECT_EQ(CheckCount("f", 11, 0, 10).message(), "f: has 11 entries; give at most 10");
}

TEST(CheckTags, NeedsFewDistinctUnreservedKeys) {
  const auto check = [](absl::string_view tags) {
    return CheckTags("tags",
                     From<v1::TagResourceRequest>(absl::StrCat("tags: [", tags, "]")).tags());
  };
  const auto expect_refused = [&](absl::string_view tags, absl::string_view start) {
    ExpectError(check(tags), "InvalidParameterException", start);
  };
  expect_refused("{value: 'a'}", "tags[0].key: is required");
  expect_refused("{key: 'a'}, {key: 'a'}", "tags[1].key: \"a\" is given twice");
  expect_refused("{key: 'AWS:a'}", "tags[0].key: \"AWS:a\" starts with");
  expect_refused("{key: '" + std::string(129, 'a') + "'}", "tags[0].key");
  expect_refused("{key: 'a', value: '" + std::string(257, 'a') + "'}", "tags[0].value");

  std::string tags = "{key: 'berth:drain', value: 'keep'}";
  for (int i = 1; i < kMaxTags; ++i) absl::StrAppend(&tags, ", {key: 'k", i, "'}");
  EXPECT_TRUE(check(tags).ok());
  expect_refused(tags + ", {key: 'last'}", "tags: has 51 entries");
}

}  // namespace
}  // namespace berth
