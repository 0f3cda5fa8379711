#include "protocol/firelens.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth::firelens {
namespace {

// Fluent Bit reads its config in lines of at most 4,096 bytes.
constexpr size_t kMaxRouterOptionBytes = 4000;
constexpr int64_t kMaxDriverBufferLines = 536'870'911;

// A message's own map has no fixed order, and problems must have one.
using SortedOptions = std::map<std::string, std::string>;

// Fluentd has settings such as @id, but in both routers' formats @include is a directive.
bool IsSettingName(RouterType type, absl::string_view name) {
  if (type == RouterType::kFluentd && name != "@include" && absl::StartsWith(name, "@")) {
    name.remove_prefix(1);
  }
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  });
}

bool IsBufferLimit(absl::string_view text) {
  int64_t lines = 0;
  return std::ranges::all_of(text, absl::ascii_isdigit) && absl::SimpleAtoi(text, &lines) &&
         lines <= kMaxDriverBufferLines;
}

// Adds the problems of one container to a list.
class ContainerCheck {
 public:
  ContainerCheck(int index, RouterType type, std::vector<Problem>& problems)
      : index_(index), type_(type), problems_(problems) {}

  void OfRouter(const v1::FirelensConfiguration& router) {
    AddIf(router.type().empty(), "firelensConfiguration.type",
          "it is missing; use fluentbit or fluentd");
    constexpr absl::string_view kField = "firelensConfiguration.options";
    SortedOptions options(router.options().begin(), router.options().end());
    if (const auto metadata = options.extract(kMetadataOption)) {
      AddIf(metadata.mapped() != "true" && metadata.mapped() != "false", kField, kMetadataOption,
            " is ", Quote(metadata.mapped()), "; use true or false");
    }
    const auto file_type = options.extract(kFileTypeOption);
    const auto file = options.extract(kFileOption);
    if (file_type && file_type.mapped() == "s3") {
      Add(kField, kFileTypeOption,
          " is s3, and Berth cannot read files from S3; put the file in the router's image or in "
          "a volume, and use the type file");
    } else if (file_type && file_type.mapped() == "file" && file) {
      OfValue(kField, kFileOption, file.mapped());
      AddIf(absl::EndsWith(file.mapped(), ".yaml") || absl::EndsWith(file.mapped(), ".yml"), kField,
            kFileOption, " names a YAML file, which the generated config cannot include; use the ",
            "router's classic format");
    } else if (file_type || file) {
      Add(kField, "an extra config needs both ", kFileTypeOption, " and ", kFileOption,
          "; set the first to file, and the second to a path in the router");
    }
    for (const auto& [name, value] : options) {
      Add(kField, Quote(name), " is not an option of a router; use ", kMetadataOption, ", ",
          kFileTypeOption, " or ", kFileOption);
    }
  }

  void OfSender(const v1::LogConfiguration& logs) {
    constexpr absl::string_view kField = "logConfiguration.options";
    bool has_settings = !logs.secret_options().empty();
    for (const auto& [name, value] : SortedOptions(logs.options().begin(), logs.options().end())) {
      has_settings |= IsPluginSetting(type_, name);
      OfName(kField, name);
      OfValue(kField, name, value);
      AddIf(name == kBufferLimitOption && !IsBufferLimit(value), kField, name, " is ", Quote(value),
            "; give a number of lines from 0 to ", WithCommas(kMaxDriverBufferLines));
    }
    AddIf(has_settings && !logs.options().contains(std::string(PluginOption(type_))), kField,
          "the options name no output plugin; add the option ", PluginOption(type_));
    for (int i = 0; i < logs.secret_options_size(); ++i) {
      const std::string field = absl::StrCat("logConfiguration.secretOptions[", i, "].name");
      const std::string& name = logs.secret_options(i).name();
      OfName(field, name);
      AddIf(!IsPluginSetting(type_, name), field, name, " cannot be a secret; give it in options");
    }
  }

 private:
  void OfName(absl::string_view field, absl::string_view name) {
    AddIf(!IsSettingName(type_, name), field, Quote(name),
          " cannot name a setting of the router; use letters, digits, hyphens, underscores and "
          "dots, and put anything else in a file that ",
          kFileOption, " names");
  }

  // Fluent Bit's format has no quoting, so a line break would begin a setting or a section.
  void OfValue(absl::string_view field, absl::string_view name, absl::string_view value) {
    const auto is_control = [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; };
    AddIf(absl::StripAsciiWhitespace(value).empty(), field, Quote(name),
          " is empty; give it a value, or leave it out");
    AddIf(std::ranges::any_of(value, is_control), field, Quote(name),
          " holds a line break or another control character; give it on one line");
    AddIf(name.size() + value.size() > kMaxRouterOptionBytes, field, Quote(name), " is over ",
          WithCommas(kMaxRouterOptionBytes), " bytes long; shorten it");
  }

  template <typename... Pieces>
  void Add(absl::string_view field, const Pieces&... text) {
    problems_.push_back({index_, std::string(field), absl::StrCat(text...)});
  }

  template <typename... Pieces>
  void AddIf(bool applies, absl::string_view field, const Pieces&... text) {
    if (applies) Add(field, text...);
  }

  const int index_;
  const RouterType type_;
  std::vector<Problem>& problems_;
};

}  // namespace

RouterType TypeOf(const v1::FirelensConfiguration& router) {
  return router.type() == "fluentd" ? RouterType::kFluentd : RouterType::kFluentBit;
}

const char* PluginOption(RouterType type) {
  return type == RouterType::kFluentd ? "@type" : "Name";
}

bool IsPluginSetting(RouterType type, absl::string_view name) {
  return name != PluginOption(type) && name != kIncludeOption && name != kExcludeOption &&
         name != kBufferLimitOption;
}

bool SendsToRouter(const v1::LogConfiguration& logs) { return logs.log_driver() == "awsfirelens"; }

std::optional<int> RouterOf(const v1::TaskDefinition& definition) {
  for (int index = 0; index < definition.container_definitions_size(); ++index) {
    if (definition.container_definitions(index).has_firelens_configuration()) return index;
  }
  return std::nullopt;
}

std::vector<Problem> ProblemsIn(const v1::TaskDefinition& definition) {
  std::vector<Problem> problems;
  const std::optional<int> router_index = RouterOf(definition);
  for (int index = 0; index < definition.container_definitions_size(); ++index) {
    const v1::ContainerDefinition& container = definition.container_definitions(index);
    const bool sends = SendsToRouter(container.log_configuration());
    if (!router_index) {
      if (!sends) continue;
      problems.push_back({index, "logConfiguration.logDriver",
                          "awsfirelens needs a log router, and no container is one; give one a "
                          "firelensConfiguration, or use another driver"});
      continue;
    }
    const v1::ContainerDefinition& router = definition.container_definitions(*router_index);
    ContainerCheck check(index, TypeOf(router.firelens_configuration()), problems);
    if (index == *router_index) {
      check.OfRouter(router.firelens_configuration());
    } else if (container.has_firelens_configuration()) {
      problems.push_back({index, "firelensConfiguration",
                          absl::StrCat(Quote(router.name()), " is the task's log router, and a ",
                                       "task has only one; give that one every output")});
    }
    if (sends) check.OfSender(container.log_configuration());
  }
  return problems;
}

}  // namespace berth::firelens
