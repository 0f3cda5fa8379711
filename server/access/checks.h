#pragma once

#include "absl/status/status.h"
#include "server/api/access_rule.h"

// The checks that the method table's rules are made of. Each takes only the requests that its
// comment names, and passes one that is faulty in another way: the handler makes the same look-up,
// and has the better words for it.
namespace berth::checks {

using google::protobuf::Message;

// Scopes.

// For a handler that gets at clusters, queues and jobs only through server/api/lookup.h and
// batch_lookup.h, which keep a confined caller to its own; or that reads only what all share.
absl::Status ByLookup(Call& call, const Message& request);

// WatchEvents, WatchEndpoints, StreamLogs or Exec, whose handlers look things
// up for no caller in particular.
absl::Status StreamsCluster(Call& call, const Message& request);

// DescribeCapacityProviders: it must name a cluster.
absl::Status NamesCluster(Call& call, const Message& request);

// PutSecret and DeleteSecret: a secret of all clusters needs an admin of all.
absl::Status SecretOfOneCluster(Call& call, const Message& request);

// The five that register, deregister and delete definitions of tasks and jobs.
absl::Status OwnFamily(Call& call, const Message& request);

// ListTagsForResource; and TagResource and UntagResource.
absl::Status ReadsOwnTags(Call& call, const Message& request);
absl::Status ChangesOwnTags(Call& call, const Message& request);

// Subjects.

// TagResource and UntagResource: tags hold settings, so they take the role that makes the resource.
absl::Status MayMakeTagged(Call& call, const Message& request);

// Privileges.

// RegisterTaskDefinition, RunTask, StartTask, CreateService, UpdateService, RegisterJobDefinition,
// SubmitJob and Exec.
absl::Status NoHostAccess(Call& call, const Message& request);

// CreateAccessKey: nobody gives what they lack.
absl::Status GrantsNoPrivilege(Call& call, const Message& request);

}  // namespace berth::checks
