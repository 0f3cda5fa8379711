# Alerting rules for Prometheus. They expect every server to be scraped as the job "berth".
groups:
  - name: berth
    rules:
      - alert: BerthServerDown
        expr: absent(up{job="berth"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Berth server answers
          description: Containers keep running, but nothing is placed or replaced. Read the server's log.

      - alert: BerthSchedulingHeld
        expr: berth_restore_hold == 1
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: Nothing has been scheduled since a restore
          description: "`berth status` says what the server waits for."

      - alert: BerthWorkHeld
        expr: berth_held_work > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Work in cluster {{ $labels.cluster }} is held after a restore
          description: "It may have run already. `berth store status` says why, and `berth store release` or `cancel` decides."

      - alert: BerthSlowCommits
        expr: histogram_quantile(0.99, rate(berth_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One write in a hundred takes {{ $value | humanizeDuration }} to sync
          description: Every reply waits for the disk. Give the data folder a faster or a quieter one.

      # Long turns are few even when they take most of the time, so a percentile would miss them.
      - alert: BerthLongTurns
        expr: >-
          increase(berth_turn_duration_seconds_bucket{le="+Inf"}[5m])
          - ignoring (le) increase(berth_turn_duration_seconds_bucket{le="0.1"}[5m]) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} turns of the engine in 5 minutes took over 100 ms'
          description: Every call in every cluster waits for such a turn. Check the server's CPU, and berth_request_duration_seconds for the method that causes them.

      # A server that was never backed up reports the time 0.
      - alert: BerthBackupStale
        expr: time() - berth_last_backup_timestamp_seconds > 26 * 3600
        for: 8h
        labels: {severity: warning}
        annotations:
          summary: No backup has completed in over a day
          description: Schedule `berth backup FILE`, or find out why it fails.

      - alert: BerthHostLost
        expr: berth_instances{state="lost"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Lost hosts in cluster {{ $labels.cluster }}: {{ $value }}"
          description: "`berth instance list` names them. Bring their agents back, or deregister them."

      - alert: BerthReplacementsHeld
        expr: berth_replacements_held == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Most hosts of cluster {{ $labels.cluster }} are away
          description: Their tasks are not replaced meanwhile. Check the network between them and the server.

      - alert: BerthHostSetAside
        expr: berth_instances_set_aside > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Hosts of cluster {{ $labels.cluster }} that are set aside: {{ $value }}"
          description: Tasks fail to start there, or their engine hangs. `berth status` names each, with the cause.

      - alert: BerthHostShortOfDisk
        expr: berth_instances_short_of_disk > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Hosts of cluster {{ $labels.cluster }} that are short of disk: {{ $value }}"
          description: They take no new work, and cleaning up has not helped. Run `berth doctor` on each.

      - alert: BerthGpuFailed
        expr: berth_failed_gpus > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "GPUs out of service in cluster {{ $labels.cluster }}: {{ $value }}"
          description: "`berth instance describe` gives each device's fault."

      - alert: BerthServiceBelowDesired
        expr: berth_service_missing_tasks > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Ready tasks that service {{ $labels.service }} of cluster {{ $labels.cluster }} lacks: {{ $value }}"
          description: "`berth explain {{ $labels.service }} --cluster {{ $labels.cluster }}` says what it waits for."

      - alert: BerthServiceCrashLooping
        expr: berth_service_crash_looping == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The tasks of service {{ $labels.service }} of cluster {{ $labels.cluster }} keep failing
          description: "`berth explain {{ $labels.service }} --cluster {{ $labels.cluster }}` gives the last failure."

      - alert: BerthDeploymentFailed
        expr: berth_service_deployment_failed == 1
        labels: {severity: warning}
        annotations:
          summary: A deployment of service {{ $labels.service }} of cluster {{ $labels.cluster }} has failed
          description: "`berth service describe {{ $labels.service }} --cluster {{ $labels.cluster }}` gives the cause, and says whether it was rolled back."

      - alert: BerthServiceFlapping
        expr: berth_services{state="flapping"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Flapping services in cluster {{ $labels.cluster }}: {{ $value }}"
          description: "`berth service list` names them, and `berth explain SERVICE` gives the cause."

      - alert: BerthDaemonMissing
        expr: berth_missing_daemons > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Missing daemons in cluster {{ $labels.cluster }}: {{ $value }}"
          description: "`berth explain SERVICE` says where, and why."

      - alert: BerthDrainStuck
        expr: berth_oldest_drain_seconds > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A drain in cluster {{ $labels.cluster }} has taken {{ $value | humanizeDuration }}
          description: "`berth explain INSTANCE` says what it waits for."

      - alert: BerthTaskCanNeverFit
        expr: berth_waiting_tasks{verdict="NEVER_FITS"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Tasks in cluster {{ $labels.cluster }} that nothing could hold, for {{ $labels.cause }}: {{ $value }}"
          description: Waiting will not help. `berth status` names one, and `berth explain` the remedy.

      - alert: BerthTaskWaitingTooLong
        expr: berth_oldest_waiting_task_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A task in cluster {{ $labels.cluster }} has waited {{ $value | humanizeDuration }}
          description: "`berth status` groups what waits by its cause."

      - alert: BerthJobWaitingTooLong
        expr: berth_queue_oldest_job_seconds > 6 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job in queue {{ $labels.queue }} has waited {{ $value | humanizeDuration }}
          description: "`berth explain JOB` says what it waits for."

      # At least three jobs have failed in half an hour, and more than one for every three successes.
      - alert: BerthJobsFailing
        expr: >-
          (increase(berth_queue_jobs_ended_total{outcome="failed"}[30m]) >= 3)
          > ignoring (outcome) increase(berth_queue_jobs_ended_total{outcome="succeeded"}[30m]) / 3
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the jobs in queue {{ $labels.queue }} are failing
          description: "`berth job list --queue {{ $labels.queue }} --status failed` names them, and `berth job describe` gives each cause."

      - alert: BerthLaunchesFailing
        expr: berth_group_failing_launches >= 2 or berth_group_driver_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The driver of group {{ $labels.group }} keeps failing
          description: "`berth group describe {{ $labels.group }}` has its own words."

      - alert: BerthLogsLost
        expr: increase(berth_log_gaps_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some output of containers never reached the log store
          description: "`berth logs` marks each gap. The server's log and the agents' logs give the cause."

      - alert: BerthLogsEvictedEarly
        expr: increase(berth_log_evicted_bytes_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: Stored output is being dropped before its retention has ended
          description: It has reached a size cap. Raise the cap, or find the container that writes so much.

      - alert: BerthLogStoreFailing
        expr: berth_log_store_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The log store cannot be written
          description: Output will be lost if this lasts. The server's log has the error.

      - alert: BerthWebhookFailing
        expr: berth_webhook_oldest_event_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: An event has waited {{ $value | humanizeDuration }} for webhook {{ $labels.webhook }}
          description: Its receiver is failing, or is too slow. `berth webhook list` gives the latest failure.

      - alert: BerthWebhookDroppedEvents
        expr: increase(berth_webhook_dropped_events_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Webhook {{ $labels.webhook }} has dropped events as {{ $labels.reason }}
          description: Its receiver will never get them. The server's log says which, or how many.

      # The rest are for servers on etcd. Under Kubernetes, `namespace` tells installations apart.
      - alert: BerthNoLeader
        expr: max by (job, namespace) (berth_ha_ready) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No Berth server leads
          description: Containers keep running, but nothing is placed or replaced. Check etcd, and read the servers' logs.

      - alert: BerthEtcdUnreachable
        expr: berth_ha_etcd_reachable == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Server {{ $labels.instance }} cannot reach etcd
          description: It can neither lead nor follow. Its log has the error.

      - alert: BerthServerAway
        expr: max by (job, namespace) (berth_ha_servers{state="away"} and ignoring (state) berth_ha_leader == 1) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Servers that are away: {{ $value }}"
          description: "`berth status` names them. Bring each back, or drop it with `berth store forget`."

      # A busy cluster's followers are always a little behind, and a quiet one's never far.
      - alert: BerthFollowerLagging
        expr: berth_ha_commits_behind > 1000 or (berth_ha_commits_behind > 0 and changes(berth_ha_commit[3m]) == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Commits that server {{ $labels.instance }} lacks: {{ $value }}"
          description: It must catch up before it can lead. Check its disk, and its link to etcd.

      # A little over three quarters can be kept for a server that is catching up.
      - alert: BerthLogFilling
        expr: max by (job, namespace) (berth_ha_log_bytes / berth_ha_log_limit_bytes and berth_ha_leader == 1) > 0.85
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The log in etcd is {{ $value | humanizePercentage }} full
          description: Changes are refused when it is full. Bring back the servers that are away, or drop them with `berth store forget`.

      # A rolling restart of five servers can change the leader five times.
      - alert: BerthLeadershipFlapping
        expr: sum by (job, namespace) (increase(berth_ha_leaderships_total[30m])) > 6
        labels: {severity: warning}
        annotations:
          summary: The leader has changed {{ $value | printf "%.0f" }} times in half an hour
          description: Check etcd's disks and the servers' links to it, or raise `etcd.leaseSeconds`.
