# Alerting rules for Prometheus. They expect the server to be scraped as the job "berth".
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

      - alert: BerthSlowCommits
        expr: histogram_quantile(0.99, rate(berth_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One write in a hundred takes {{ $value | humanizeDuration }} to sync
          description: Every reply waits for the disk. Give the data folder a faster or a quieter one.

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

      - alert: BerthLaunchesFailing
        expr: berth_group_failing_launches >= 2 or berth_group_driver_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The driver of group {{ $labels.group }} keeps failing
          description: "`berth group describe {{ $labels.group }}` has its own words."
