#include "server/metrics/health_gauges.h"

#include <utility>

#include "scheduler/scheduler.h"
#include "server/metrics/gauge_set.h"
#include "server/metrics/metrics.h"
#include "server/modules/services/service_state.h"
#include "server/modules/webhooks/dispatcher.h"

namespace berth {
namespace {

// A service that was rolled back looks well again, so its failure is shown for this long.
constexpr absl::Duration kRollbackShownFor = absl::Hours(1);

bool HasFailedDeployment(const Service& service, absl::Time now) {
  const auto failed = [](const Deployment& deployment) {
    return deployment.rollout() == Deployment::ROLLOUT_FAILED && !deployment.stopped_by_user();
  };
  const Deployment& newest = *service.record.deployments().rbegin();
  return failed(service.primary()) ||
         (failed(newest) && now - absl::FromUnixMicros(newest.updated_at()) < kRollbackShownFor);
}

void AddWebhook(const v1::Webhook& webhook, GaugeSet& set) {
  const GaugeSet::Labels labels{{"webhook", webhook.name()}};
  set.Set("berth_webhook_failing", "1 if a webhook's latest attempt failed.", labels,
          webhook.failure().empty() ? 0 : 1);
  set.Set("berth_webhook_pending_events",
          "Events that have been read for it and not yet delivered.", labels,
          webhook.pending_events());
  set.Set("berth_webhook_oldest_event_seconds", "The age of its oldest undelivered event.", labels,
          webhook.oldest_event_seconds());
  set.Count("berth_webhook_delivered_events_total",
            "Events that a webhook's receiver has accepted.", webhook.delivered_events(), labels);
  set.Count("berth_webhook_failed_attempts_total", "Requests to a webhook's receiver that failed.",
            webhook.failed_attempts(), labels);
  for (const auto& [reason, count] : {std::pair("abandoned", webhook.abandoned_events()),
                                      std::pair("expired", webhook.expired_events())}) {
    set.Count("berth_webhook_dropped_events_total",
              "Events that a webhook will never get: abandoned after failures, or expired unread.",
              count, {{"webhook", webhook.name()}, {"reason", reason}});
  }
}

}  // namespace

void HealthGauges::TakeServices(const Call& call, const Cluster& cluster) {
  const size_t limit = services_.size() + kMaxTroubledServices;
  for (const auto& [name, service] : cluster.services) {
    if (services_.size() == limit) break;
    if (!service->active()) continue;
    const ServiceTasks& tasks = call.scheduler.service_tracker().Of(*service);
    // The tasks that daemons lack are in berth_missing_daemons.
    const int32_t missing = service->daemon() ? 0 : services::MissingTasks(tasks);
    const bool looping = tasks.crash_looping();
    const bool failed = HasFailedDeployment(*service, call.now());
    if (missing > 0 || looping || failed)
      services_.push_back({cluster.name(), name, missing, looping, failed});
  }
}

void HealthGauges::TakeCounts(const batch::JobOutcomeCounts& jobs,
                              const webhooks::Dispatcher& webhooks) {
  jobs_ = jobs.OfFirstQueues(Gauges::kMaxQueues);
  webhooks_ = webhooks.List();
}

void HealthGauges::AddTo(GaugeSet& set) const {
  for (const TroubledService& service : services_) {
    const GaugeSet::Labels labels{{"cluster", service.cluster}, {"service", service.name}};
    set.Set("berth_service_missing_tasks",
            "Replicas of a service that should be ready and are not.", labels,
            service.missing_tasks);
    set.Set("berth_service_crash_looping",
            "1 while a service lacks healthy tasks, and its new ones keep failing.", labels,
            service.crash_looping ? 1 : 0);
    set.Set("berth_service_deployment_failed",
            "1 if a service's latest deployment has failed, for an hour if it was rolled back.",
            labels, service.deployment_failed ? 1 : 0);
  }
  for (const auto& [queue, counts] : jobs_) {
    for (const auto& [outcome, count] :
         {std::pair("succeeded", counts.succeeded), std::pair("failed", counts.failed),
          std::pair("cancelled", counts.cancelled)}) {
      set.Count("berth_queue_jobs_ended_total",
                "Jobs that have ended, by outcome. An array counts as its children.", count,
                {{"queue", queue}, {"outcome", outcome}});
    }
  }
  for (const v1::Webhook& webhook : webhooks_.webhooks()) AddWebhook(webhook, set);
}

}  // namespace berth
