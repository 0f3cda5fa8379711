#pragma once

#include "absl/status/status.h"
#include "server/rpc/access_rule.h"

// Access rules are made of these checks. Each accepts only the request types that its comment
// names. A request that is wrong in some other way passes, because its handler makes the same
// look-up and gives a better error.
namespace berth::checks {

using google::protobuf::Message;

// These checks keep a confined key within its clusters.

// Passes every request. It is for a handler that reads only what all clusters share, or that finds
// clusters, queues and jobs only through the look-up functions, which enforce confinement.
absl::Status ByLookup(Call& call, const Message& request);

// Checks the cluster of WatchEvents, WatchEndpoints, StreamLogs or Exec, whose handlers do not know
// the caller when they look things up.
absl::Status StreamsCluster(Call& call, const Message& request);

// Requires DescribeCapacityProviders to name a cluster.
absl::Status NamesCluster(Call& call, const Message& request);

// In PutSecret and DeleteSecret, only an unconfined admin may change a secret of all clusters.
absl::Status SecretOfOneCluster(Call& call, const Message& request);

// Requires the caller to own the family, in the five methods that register, deregister and delete
// task and job definitions.
absl::Status OwnFamily(Call& call, const Message& request);

// The first is for ListTagsForResource, and the second for TagResource and UntagResource.
absl::Status ReadsOwnTags(Call& call, const Message& request);
absl::Status ChangesOwnTags(Call& call, const Message& request);

// This check raises the role that a request needs, according to what it acts on.

// Tags hold settings, so TagResource and UntagResource need the role that can create the resource.
absl::Status MayMakeTagged(Call& call, const Message& request);

// These checks apply to keys that lack the privileged permission.

// Refuses containers that could take over their host, in RegisterTaskDefinition, RunTask,
// StartTask, CreateService, UpdateService, RegisterJobDefinition, SubmitJob and Exec.
absl::Status NoHostAccess(Call& call, const Message& request);

// Stops CreateAccessKey from granting a permission that the caller lacks.
absl::Status GrantsNoPrivilege(Call& call, const Message& request);

}  // namespace berth::checks
