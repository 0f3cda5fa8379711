#pragma once

// A process that runs out of file descriptors cannot write its store, and dies. So each listener
// closes a new connection that would leave too few. The kernel always hands out the lowest free
// number, so a descriptor's own number says how many are in use, and nothing needs to be counted.
namespace berth {

// Agents can fill only what lies below the operator's share, so /metrics stays within reach.
enum class ConnectionKind { kOperator = 1, kAgentOrClient = 2 };

// Returns whether the connection that has just been accepted may be kept. If not, it logs why, at
// most once a minute.
bool MayKeepConnection(int descriptor, ConnectionKind kind);

}  // namespace berth
