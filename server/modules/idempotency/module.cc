#include "server/modules/idempotency/module.h"

#include "server/auth/security_context.h"
#include "server/config/settings.h"
#include "server/modules/idempotency/call_deduplicator.h"
#include "server/modules/idempotency/idempotency_record.h"

namespace berth::idempotency {

void Register(Registry& registry) {
  registry.AddComponent<CallDeduplicator, const Components&, SecurityContext&>();
  registry.AddArchivedTable(kIdempotencyRecordTable, [](const Settings& settings) {
    return Retention{kIdempotencyRecordLife, settings.archive.history.max_bytes / 4,
                     /*keeps_unexpired=*/true};
  });
}

}  // namespace berth::idempotency
