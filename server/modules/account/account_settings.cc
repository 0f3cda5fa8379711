#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/v1/account.pb.h"
#include "server/engine/registry.h"
#include "server/modules/account/module.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

namespace berth::account {
namespace {

constexpr size_t kMaxSettings = 10'000;

struct KnownSetting {
  absl::string_view name;
  absl::string_view values;  // The values are separated by spaces, and the first is the default.
};

// The settings are sorted by name, which paging relies on.
constexpr std::array<KnownSetting, 11> kKnownSettings{{
    {"awsvpcTrunking", "disabled enabled"},
    {"containerInsights", "disabled enabled enhanced"},
    {"containerInstanceLongArnFormat", "enabled disabled"},
    {"defaultLogDriverMode", "non-blocking blocking"},
    {"fargateEventWindows", "disabled enabled"},
    {"fargateFIPSMode", "disabled enabled"},
    {"fargateTaskRetirementWaitPeriod", "7 0 14"},
    {"guardDutyActivate", "off on"},
    {"serviceLongArnFormat", "enabled disabled"},
    {"tagResourceAuthorization", "on off"},
    {"taskLongArnFormat", "enabled disabled"},
}};

std::vector<std::string> ValuesOf(const KnownSetting& known) {
  return absl::StrSplit(known.values, ' ');
}

absl::StatusOr<const KnownSetting*> RequireKnownSetting(absl::string_view name) {
  const auto* known = std::ranges::find(kKnownSettings, name, &KnownSetting::name);
  if (known != kKnownSettings.end()) return known;
  return InvalidParameter(
      "name", Quote(name), " is not one of ",
      absl::StrJoin(kKnownSettings, ", ", [](std::string* out, const KnownSetting& one) {
        absl::StrAppend(out, one.name);
      }));
}

// The root's own settings are the account's defaults, and are stored without a principal.
State::SettingName NameFor(const Call& call, const KnownSetting& known,
                           const std::string& principal) {
  return {std::string(known.name), principal == call.arns.root() ? "" : principal};
}

v1::Setting EffectiveSetting(const Call& call, const KnownSetting& known,
                             const std::string& principal) {
  const auto& settings = call.state.settings();
  auto stored = settings.find(NameFor(call, known, principal));
  if (stored == settings.end()) stored = settings.find(NameFor(call, known, ""));
  v1::Setting setting;
  setting.set_name(std::string(known.name));
  setting.set_value(stored != settings.end() ? stored->second : ValuesOf(known).front());
  setting.set_principal_arn(principal.empty() ? call.arns.root() : principal);
  setting.set_type("user");
  return setting;
}

absl::Status Put(Call& call, const std::string& name, const std::string& value,
                 const std::string& principal, v1::Setting& out) {
  ASSIGN_OR_RETURN(const KnownSetting* known, RequireKnownSetting(name));
  RETURN_IF_ERROR(CheckLength("principalArn", principal, 2048));
  const std::vector<std::string> values = ValuesOf(*known);
  if (std::ranges::count(values, value) == 0) {
    return InvalidParameter("value", Quote(value), " is not one of ", absl::StrJoin(values, ", "));
  }
  if (name == "fargateFIPSMode" && value == "enabled") {
    return InvalidParameter("value",
                            "Berth cannot hold hosts to FIPS 140; leave fargateFIPSMode disabled, "
                            "and set it on the hosts");
  }
  const State::SettingName key = NameFor(call, *known, principal);
  if (call.state.settings().size() >= kMaxSettings && !call.state.settings().contains(key)) {
    return InvalidParameter("principalArn", "there are already ", WithCommas(kMaxSettings),
                            " settings; delete some first");
  }
  call.transaction.PutSetting(key, value);
  out = EffectiveSetting(call, *known, principal);
  return absl::OkStatus();
}

}  // namespace

absl::Status PutAccountSetting(Call& call, const v1::PutAccountSettingRequest& request,
                               v1::PutAccountSettingResponse& response) {
  return Put(call, request.name(), request.value(), request.principal_arn(),
             *response.mutable_setting());
}

absl::Status PutAccountSettingDefault(Call& call,
                                      const v1::PutAccountSettingDefaultRequest& request,
                                      v1::PutAccountSettingDefaultResponse& response) {
  return Put(call, request.name(), request.value(), "", *response.mutable_setting());
}

absl::Status DeleteAccountSetting(Call& call, const v1::DeleteAccountSettingRequest& request,
                                  v1::DeleteAccountSettingResponse& response) {
  ASSIGN_OR_RETURN(const KnownSetting* known, RequireKnownSetting(request.name()));
  call.transaction.EraseSetting(NameFor(call, *known, request.principal_arn()));
  *response.mutable_setting() = EffectiveSetting(call, *known, request.principal_arn());
  return absl::OkStatus();
}

absl::Status ListAccountSettings(Call& call, const v1::ListAccountSettingsRequest& request,
                                 v1::ListAccountSettingsResponse& response) {
  ASSIGN_OR_RETURN(Page page, Page::For("settings", request));
  if (!request.name().empty()) RETURN_IF_ERROR(RequireKnownSetting(request.name()).status());
  for (const KnownSetting& known : kKnownSettings) {
    if (known.name <= page.after()) continue;
    v1::Setting setting = EffectiveSetting(call, known, request.principal_arn());
    const bool matches =
        (request.name().empty() || request.name() == setting.name()) &&
        (request.value().empty() || request.value() == setting.value()) &&
        (request.effective_settings() ||
         call.state.settings().contains(NameFor(call, known, request.principal_arn())));
    if (!page.Admit(known.name, matches)) break;
    if (matches) *response.add_settings() = std::move(setting);
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

void Register(Registry& registry) {
  registry.AddMethod<PutAccountSetting>(rules::kAdministerServer);
  registry.AddMethod<PutAccountSettingDefault>(rules::kAdministerServer);
  registry.AddMethod<DeleteAccountSetting>(rules::kAdministerServer);
  registry.AddMethod<ListAccountSettings>(rules::kView);
}

}  // namespace berth::account
