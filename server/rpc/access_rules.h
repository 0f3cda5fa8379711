#pragma once

#include "server/modules/keys/checks.h"

// Each method and stream has one of these access rules. docs/operations/security.md shows them as a
// table of roles.
namespace berth::rules {

inline constexpr AccessRule kView{.role = AccessRole::kViewer, .scope = checks::ByLookup};
inline constexpr AccessRule kViewServer{.role = AccessRole::kViewer};
inline constexpr AccessRule kViewProviders{.role = AccessRole::kViewer,
                                           .scope = checks::NamesCluster};
inline constexpr AccessRule kViewTags{.role = AccessRole::kViewer, .scope = checks::ReadsOwnTags};
inline constexpr AccessRule kWatch{.role = AccessRole::kViewer, .scope = checks::StreamsCluster};

inline constexpr AccessRule kDeploy{
    .role = AccessRole::kDeployer, .scope = checks::ByLookup, .audited = true};
inline constexpr AccessRule kLaunch{.role = AccessRole::kDeployer,
                                    .scope = checks::ByLookup,
                                    .unprivileged = checks::NoHostAccess,
                                    .audited = true};
inline constexpr AccessRule kDefine{.role = AccessRole::kDeployer,
                                    .scope = checks::OwnFamily,
                                    .unprivileged = checks::NoHostAccess,
                                    .audited = true};
inline constexpr AccessRule kUndefine{
    .role = AccessRole::kDeployer, .scope = checks::OwnFamily, .audited = true};
inline constexpr AccessRule kTag{.role = AccessRole::kDeployer,
                                 .subject = checks::MayMakeTagged,
                                 .scope = checks::ChangesOwnTags,
                                 .audited = true};
inline constexpr AccessRule kKeepSecret{.role = AccessRole::kDeployer,
                                        .subject = checks::SecretOfOneCluster,
                                        .scope = checks::ByLookup,
                                        .audited = true};
// This rule is not audited, because the exec relay records a session's start and end itself.
inline constexpr AccessRule kExec{.role = AccessRole::kDeployer,
                                  .scope = checks::StreamsCluster,
                                  .unprivileged = checks::NoHostAccess};

inline constexpr AccessRule kInspectCluster{.role = AccessRole::kAdmin, .scope = checks::ByLookup};
inline constexpr AccessRule kAdministerCluster{
    .role = AccessRole::kAdmin, .scope = checks::ByLookup, .audited = true};
inline constexpr AccessRule kInspectServer{.role = AccessRole::kAdmin};
inline constexpr AccessRule kAdministerServer{.role = AccessRole::kAdmin, .audited = true};
inline constexpr AccessRule kMakeKey{
    .role = AccessRole::kAdmin, .unprivileged = checks::GrantsNoPrivilege, .audited = true};
// AgentHub checks a host's credential, and that a key may register an instance in its cluster.
inline constexpr AccessRule kBeHost{
    .role = AccessRole::kAdmin, .scope = checks::ByLookup, .takes_bearer = true};

}  // namespace berth::rules
