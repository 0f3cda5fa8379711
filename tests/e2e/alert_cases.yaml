# For `promtool test rules`: each rule keeps quiet at one time, and fires at another.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="berth"}', values: 1x10 0 1x10 0x10}
    alert_rule_test:
      - {alertname: BerthServerDown, eval_time: 13m, exp_alerts: []}
      - alertname: BerthServerDown
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Berth server answers"
              description: "Containers keep running, but nothing is placed or replaced. Read the server's log."

  - interval: 1m
    input_series:
      - {series: 'berth_restore_hold', values: 1x40}
    alert_rule_test:
      - {alertname: BerthSchedulingHeld, eval_time: 29m, exp_alerts: []}
      - alertname: BerthSchedulingHeld
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Nothing has been scheduled since a restore"
              description: "`berth status` says what the server waits for."

  - interval: 1m
    input_series:
      - {series: 'berth_held_work{cluster="lab"}', values: 40x20}
    alert_rule_test:
      - {alertname: BerthWorkHeld, eval_time: 9m, exp_alerts: []}
      - alertname: BerthWorkHeld
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab}
            exp_annotations:
              summary: "Work in cluster lab is held after a restore"
              description: "It may have run already. `berth store status` says why, and `berth store release` or `cancel` decides."

  - interval: 1m
    input_series:
      - {series: 'berth_commit_duration_seconds_bucket{le="0.25"}', values: 0+100x20 2000+0x20}
      - {series: 'berth_commit_duration_seconds_bucket{le="1"}', values: 0+100x20 2000+0x20}
      - {series: 'berth_commit_duration_seconds_bucket{le="+Inf"}', values: 0+100x41}
    alert_rule_test:
      - {alertname: BerthSlowCommits, eval_time: 20m, exp_alerts: []}
      - alertname: BerthSlowCommits
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "One write in a hundred takes 1s to sync"
              description: "Every reply waits for the disk. Give the data folder a faster or a quieter one."

  - interval: 1m
    input_series:
      - {series: 'berth_turn_duration_seconds_bucket{le="0.1"}', values: 0+100x20 2000+0x20}
      - {series: 'berth_turn_duration_seconds_bucket{le="+Inf"}', values: 0+100x41}
    alert_rule_test:
      - {alertname: BerthLongTurns, eval_time: 20m, exp_alerts: []}
      - alertname: BerthLongTurns
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "500 turns of the engine in 5 minutes took over 100 ms"
              description: "Every call in every cluster waits for such a turn. Check the server's CPU, and berth_request_duration_seconds for the method that causes them."

  - interval: 1m
    input_series:
      - {series: 'berth_last_backup_timestamp_seconds', values: 3600x2200}
    alert_rule_test:
      - {alertname: BerthBackupStale, eval_time: 27h, exp_alerts: []}
      - alertname: BerthBackupStale
        eval_time: 36h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No backup has completed in over a day"
              description: "Schedule `berth backup FILE`, or find out why it fails."

  - interval: 1m
    input_series:
      - {series: 'berth_instances{cluster="gpu", state="disconnected"}', values: 3x20}
      - {series: 'berth_instances{cluster="gpu", state="lost"}', values: 0x10 2x10}
    alert_rule_test:
      - {alertname: BerthHostLost, eval_time: 10m, exp_alerts: []}
      - alertname: BerthHostLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu, state: lost}
            exp_annotations:
              summary: "Lost hosts in cluster gpu: 2"
              description: "`berth instance list` names them. Bring their agents back, or deregister them."

  - interval: 1m
    input_series:
      - {series: 'berth_replacements_held{cluster="gpu"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: BerthReplacementsHeld, eval_time: 10m, exp_alerts: []}
      - alertname: BerthReplacementsHeld
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: gpu}
            exp_annotations:
              summary: "Most hosts of cluster gpu are away"
              description: "Their tasks are not replaced meanwhile. Check the network between them and the server."

  - interval: 1m
    input_series:
      - {series: 'berth_instances_set_aside{cluster="gpu"}', values: 1 0x5 2x10}
    alert_rule_test:
      - {alertname: BerthHostSetAside, eval_time: 5m, exp_alerts: []}
      - alertname: BerthHostSetAside
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu}
            exp_annotations:
              summary: "Hosts of cluster gpu that are set aside: 2"
              description: "Tasks fail to start there, or their engine hangs. `berth status` names each, with the cause."

  - interval: 1m
    input_series:
      - {series: 'berth_instances_short_of_disk{cluster="gpu"}', values: 1x10 0 1x20}
    alert_rule_test:
      - {alertname: BerthHostShortOfDisk, eval_time: 20m, exp_alerts: []}
      - alertname: BerthHostShortOfDisk
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu}
            exp_annotations:
              summary: "Hosts of cluster gpu that are short of disk: 1"
              description: "They take no new work, and cleaning up has not helped. Run `berth doctor` on each."

  - interval: 1m
    input_series:
      - {series: 'berth_failed_gpus{cluster="gpu"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: BerthGpuFailed, eval_time: 10m, exp_alerts: []}
      - alertname: BerthGpuFailed
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu}
            exp_annotations:
              summary: "GPUs out of service in cluster gpu: 1"
              description: "`berth instance describe` gives each device's fault."

  - interval: 1m
    input_series:
      - {series: 'berth_services{cluster="gpu", state="steady"}', values: 3x20}
      - {series: 'berth_services{cluster="gpu", state="flapping"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: BerthServiceFlapping, eval_time: 10m, exp_alerts: []}
      - alertname: BerthServiceFlapping
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu, state: flapping}
            exp_annotations:
              summary: "Flapping services in cluster gpu: 1"
              description: "`berth service list` names them, and `berth explain SERVICE` gives the cause."

  - interval: 1m
    input_series:
      - {series: 'berth_missing_daemons{cluster="gpu"}', values: 4x5 0 1x20}
    alert_rule_test:
      - {alertname: BerthDaemonMissing, eval_time: 12m, exp_alerts: []}
      - alertname: BerthDaemonMissing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu}
            exp_annotations:
              summary: "Missing daemons in cluster gpu: 1"
              description: "`berth explain SERVICE` says where, and why."

  - interval: 1m
    input_series:
      - {series: 'berth_oldest_drain_seconds{cluster="gpu"}', values: 0+60x80}
    alert_rule_test:
      - {alertname: BerthDrainStuck, eval_time: 60m, exp_alerts: []}
      - alertname: BerthDrainStuck
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu}
            exp_annotations:
              summary: "A drain in cluster gpu has taken 1h 10m 0s"
              description: "`berth explain INSTANCE` says what it waits for."

  - interval: 1m
    input_series:
      - {series: 'berth_waiting_tasks{cluster="gpu", verdict="FULL", cause="CPU"}', values: 9x20}
      - {series: 'berth_waiting_tasks{cluster="gpu", verdict="NEVER_FITS", cause="GPU"}', values: _x10 3x10}
    alert_rule_test:
      - {alertname: BerthTaskCanNeverFit, eval_time: 10m, exp_alerts: []}
      - alertname: BerthTaskCanNeverFit
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu, verdict: NEVER_FITS, cause: GPU}
            exp_annotations:
              summary: "Tasks in cluster gpu that nothing could hold, for GPU: 3"
              description: "Waiting will not help. `berth status` names one, and `berth explain` the remedy."

  - interval: 1m
    input_series:
      - {series: 'berth_oldest_waiting_task_seconds{cluster="gpu"}', values: 0+60x50}
    alert_rule_test:
      - {alertname: BerthTaskWaitingTooLong, eval_time: 30m, exp_alerts: []}
      - alertname: BerthTaskWaitingTooLong
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu}
            exp_annotations:
              summary: "A task in cluster gpu has waited 40m 0s"
              description: "`berth status` groups what waits by its cause."

  - interval: 1m
    input_series:
      - {series: 'berth_queue_oldest_job_seconds{queue="main"}', values: 0+60x400}
    alert_rule_test:
      - {alertname: BerthJobWaitingTooLong, eval_time: 6h, exp_alerts: []}
      - alertname: BerthJobWaitingTooLong
        eval_time: 370m
        exp_alerts:
          - exp_labels: {severity: warning, queue: main}
            exp_annotations:
              summary: "A job in queue main has waited 6h 10m 0s"
              description: "`berth explain JOB` says what it waits for."

  - interval: 1m
    input_series:
      - {series: 'berth_group_failing_launches{group="spot"}', values: 1x10 2x10}
      - {series: 'berth_group_driver_failing{group="spot"}', values: 0x20}
    alert_rule_test:
      - {alertname: BerthLaunchesFailing, eval_time: 10m, exp_alerts: []}
      - alertname: BerthLaunchesFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, group: spot}
            exp_annotations:
              summary: "The driver of group spot keeps failing"
              description: "`berth group describe spot` has its own words."

  # The first server leads, and dies. The second takes over, and later loses etcd.
  - interval: 1m
    input_series:
      - {series: 'berth_ha_ready{job="berth", instance="a"}', values: 1x5 stale}
      - {series: 'berth_ha_ready{job="berth", instance="b"}', values: 1x5 0 1x9 0x10}
      - {series: 'berth_ha_ready{job="berth", instance="c"}', values: 0x30}
      - {series: 'berth_ha_ready{job="berth", namespace="other", instance="d"}', values: 1x30}
      - {series: 'berth_ha_etcd_reachable{job="berth", instance="b"}', values: 1x5 0 1x9 0x10}
    alert_rule_test:
      - {alertname: BerthNoLeader, eval_time: 6m, exp_alerts: []}
      - {alertname: BerthNoLeader, eval_time: 15m, exp_alerts: []}
      - alertname: BerthNoLeader
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth}
            exp_annotations:
              summary: "No Berth server leads"
              description: "Containers keep running, but nothing is placed or replaced. Check etcd, and read the servers' logs."
      - {alertname: BerthEtcdUnreachable, eval_time: 6m, exp_alerts: []}
      - alertname: BerthEtcdUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: b}
            exp_annotations:
              summary: "Server b cannot reach etcd"
              description: "It can neither lead nor follow. Its log has the error."

  # Only the leader's word counts, and the alert outlasts a failover.
  - interval: 1m
    input_series:
      - {series: 'berth_ha_leader{job="berth", instance="a"}', values: 1x25 0x15}
      - {series: 'berth_ha_leader{job="berth", instance="b"}', values: 0x25 1x15}
      - {series: 'berth_ha_servers{job="berth", instance="a", state="follower"}', values: 2x20 1x20}
      - {series: 'berth_ha_servers{job="berth", instance="a", state="away"}', values: 0x20 1x20}
      - {series: 'berth_ha_servers{job="berth", instance="b", state="away"}', values: 1x41}
    alert_rule_test:
      - {alertname: BerthServerAway, eval_time: 25m, exp_alerts: []}
      - alertname: BerthServerAway
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations:
              summary: "Servers that are away: 1"
              description: "`berth status` names them. Bring each back, or drop it with `berth store forget`."

  # One keeps up with a busy leader, one falls behind it, and one is stuck in a quiet cluster.
  - interval: 1m
    input_series:
      - {series: 'berth_ha_commit{instance="a"}', values: 0+9000x30}
      - {series: 'berth_ha_commits_behind{instance="a"}', values: 40x30}
      - {series: 'berth_ha_commit{instance="b"}', values: 0+9000x30}
      - {series: 'berth_ha_commits_behind{instance="b"}', values: 40x10 5000x20}
      - {series: 'berth_ha_commit{instance="c"}', values: 7x30}
      - {series: 'berth_ha_commits_behind{instance="c"}', values: 0x10 2x20}
    alert_rule_test:
      - {alertname: BerthFollowerLagging, eval_time: 14m, exp_alerts: []}
      - alertname: BerthFollowerLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: "Commits that server b lacks: 5000"
              description: "It must catch up before it can lead. Check its disk, and its link to etcd."
          - exp_labels: {severity: warning, instance: c}
            exp_annotations:
              summary: "Commits that server c lacks: 2"
              description: "It must catch up before it can lead. Check its disk, and its link to etcd."

  - interval: 1m
    input_series:
      - {series: 'berth_ha_leader{job="berth", instance="a"}', values: 1x20}
      - {series: 'berth_ha_log_bytes{job="berth", instance="a"}', values: 81x10 90x10}
      - {series: 'berth_ha_log_limit_bytes{job="berth", instance="a"}', values: 100x20}
    alert_rule_test:
      - {alertname: BerthLogFilling, eval_time: 10m, exp_alerts: []}
      - alertname: BerthLogFilling
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth}
            exp_annotations:
              summary: "The log in etcd is 90% full"
              description: "Changes are refused when it is full. Bring back the servers that are away, or drop them with `berth store forget`."

  # A rolling restart, and an hour later two servers that keep taking turns.
  - interval: 1m
    input_series:
      - {series: 'berth_ha_leaderships_total{job="berth", instance="a"}', values: 1x10 0 1x60 2+1x4 6x20}
      - {series: 'berth_ha_leaderships_total{job="berth", instance="b"}', values: 0x8 1 1 1 1 0 1x58 2+1x4 6x20}
    alert_rule_test:
      - {alertname: BerthLeadershipFlapping, eval_time: 30m, exp_alerts: []}
      - alertname: BerthLeadershipFlapping
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations:
              summary: "The leader has changed 10 times in half an hour"
              description: "Check etcd's disks and the servers' links to it, or raise `etcd.leaseSeconds`."

  # The cluster's gauges move to the next leader, and so do their alerts.
  - interval: 1m
    input_series:
      - {series: 'berth_last_backup_timestamp_seconds{instance="a"}', values: 3600x60 stale}
      - {series: 'berth_last_backup_timestamp_seconds{instance="b"}', values: _x61 3600+60x2200}
      - {series: 'berth_instances{instance="a", cluster="web", state="lost"}', values: 1x60 stale}
      - {series: 'berth_instances{instance="b", cluster="web", state="lost"}', values: _x61 1x20}
      - {series: 'up{job="berth", instance="a"}', values: 1x60 0x2200}
      - {series: 'up{job="berth", instance="b"}', values: 1x2260}
    alert_rule_test:
      - {alertname: BerthBackupStale, eval_time: 36h, exp_alerts: []}
      - {alertname: BerthServerDown, eval_time: 36h, exp_alerts: []}
      - alertname: BerthHostLost
        eval_time: 64m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, cluster: web, state: lost}
            exp_annotations:
              summary: "Lost hosts in cluster web: 1"
              description: "`berth instance list` names them. Bring their agents back, or deregister them."

  - interval: 1m
    input_series:
      - {series: 'berth_service_missing_tasks{cluster="gpu", service="web"}', values: 3x5 0 2x20}
    alert_rule_test:
      - {alertname: BerthServiceBelowDesired, eval_time: 12m, exp_alerts: []}
      - alertname: BerthServiceBelowDesired
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu, service: web}
            exp_annotations:
              summary: "Ready tasks that service web of cluster gpu lacks: 2"
              description: "`berth explain web --cluster gpu` says what it waits for."

  - interval: 1m
    input_series:
      - {series: 'berth_service_crash_looping{cluster="gpu", service="web"}', values: 1 0x5 1x10}
    alert_rule_test:
      - {alertname: BerthServiceCrashLooping, eval_time: 8m, exp_alerts: []}
      - alertname: BerthServiceCrashLooping
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu, service: web}
            exp_annotations:
              summary: "The tasks of service web of cluster gpu keep failing"
              description: "`berth explain web --cluster gpu` gives the last failure."

  - interval: 1m
    input_series:
      - {series: 'berth_service_deployment_failed{cluster="gpu", service="web"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: BerthDeploymentFailed, eval_time: 5m, exp_alerts: []}
      - alertname: BerthDeploymentFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: gpu, service: web}
            exp_annotations:
              summary: "A deployment of service web of cluster gpu has failed"
              description: "`berth service describe web --cluster gpu` gives the cause, and says whether it was rolled back."

  - interval: 1m
    input_series:
      - {series: 'berth_queue_jobs_ended_total{queue="main", outcome="failed"}', values: 0+1x80}
      - {series: 'berth_queue_jobs_ended_total{queue="main", outcome="succeeded"}', values: 0+4x40 160x39}
      - {series: 'berth_queue_jobs_ended_total{queue="quiet", outcome="failed"}', values: 0x60 2x19}
      - {series: 'berth_queue_jobs_ended_total{queue="quiet", outcome="succeeded"}', values: 0x80}
    alert_rule_test:
      - {alertname: BerthJobsFailing, eval_time: 40m, exp_alerts: []}
      - alertname: BerthJobsFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, queue: main}
            exp_annotations:
              summary: "Over a quarter of the jobs in queue main are failing"
              description: "`berth job list --queue main --status failed` names them, and `berth job describe` gives each cause."

  - interval: 1m
    input_series:
      - {series: berth_log_gaps_total, values: 0x10 4096x10}
      - {series: berth_log_evicted_bytes_total, values: 0+100x21}
    alert_rule_test:
      - {alertname: BerthLogsLost, eval_time: 10m, exp_alerts: []}
      - alertname: BerthLogsLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Some output of containers never reached the log store"
              description: "`berth logs` marks each gap. The server's log and the agents' logs give the cause."

  - interval: 1m
    input_series:
      - {series: berth_log_evicted_bytes_total, values: 0x10 4096x10}
      - {series: berth_log_gaps_total, values: 0+100x21}
    alert_rule_test:
      - {alertname: BerthLogsEvictedEarly, eval_time: 10m, exp_alerts: []}
      - alertname: BerthLogsEvictedEarly
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "Stored output is being dropped before its retention has ended"
              description: "It has reached a size cap. Raise the cap, or find the container that writes so much."

  - interval: 1m
    input_series:
      - {series: 'berth_log_store_failing', values: 1 0x5 1x10}
    alert_rule_test:
      - {alertname: BerthLogStoreFailing, eval_time: 8m, exp_alerts: []}
      - alertname: BerthLogStoreFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The log store cannot be written"
              description: "Output will be lost if this lasts. The server's log has the error."

  - interval: 1m
    input_series:
      - {series: 'berth_webhook_oldest_event_seconds{webhook="pager"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: BerthWebhookFailing, eval_time: 6m, exp_alerts: []}
      - alertname: BerthWebhookFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, webhook: pager}
            exp_annotations:
              summary: "An event has waited 10m 0s for webhook pager"
              description: "Its receiver is failing, or is too slow. `berth webhook list` gives the latest failure."

  - interval: 1m
    input_series:
      - {series: 'berth_webhook_dropped_events_total{webhook="pager", reason="expired"}', values: 0x10 128x10}
    alert_rule_test:
      - {alertname: BerthWebhookDroppedEvents, eval_time: 10m, exp_alerts: []}
      - alertname: BerthWebhookDroppedEvents
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, webhook: pager, reason: expired}
            exp_annotations:
              summary: "Webhook pager has dropped events as expired"
              description: "Its receiver will never get them. The server's log says which, or how many."
