# Scrape each group as a job of its own. The rules that use `up` expect its name to start with tomcast.
groups:
  - name: tomcast
    rules:
      - alert: TomcastGroupDown
        expr: max by (job) (up{job=~"tomcast.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node of {{ $labels.job }} responds.

      # Service discovery drops stopped pods, and then `up` is absent, not 0. A job that
      # vanishes is reported by name for a day; having no job at all is reported indefinitely.
      - alert: TomcastTargetsMissing
        expr: |
          (group by (job) (present_over_time(up{job=~"tomcast.*"}[1d])) unless group by (job) (up))
          or on () absent(up{job=~"tomcast.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no targets for {{ or $labels.job "any tomcast job" }}.

      - alert: TomcastGroupWaiting
        expr: max by (job) (tomcast_ready) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No node of {{ $labels.job }} can deliver. Run tomcast status to see whom they wait for.

      - alert: TomcastDeliveryStalled
        expr: max by (job) (tomcast_hold_back_head_age_seconds) > 5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An update in {{ $labels.job }} has waited for seconds. tomcast_ack_lag_updates names the member.

      - alert: TomcastStateDisputed
        expr: tomcast_state_disputed == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Node {{ $labels.node }} of {{ $labels.job }} withholds answers, because the replicas' states differ. Run tomcast status.

      # A node repairs itself from a peer, so this fires only if that is not happening.
      - alert: TomcastStorageCorrupt
        expr: tomcast_storage_corrupt == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Node {{ $labels.node }} of {{ $labels.job }} has corrupt data that is not repaired. Check its disk, and its links to its peers.

      - alert: TomcastSnapshotFailing
        expr: tomcast_snapshot_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} of {{ $labels.job }} cannot take snapshots, so its log is not compacted. tomcast status gives the reason.

      - alert: TomcastLogLinesDropped
        expr: increase(tomcast_log_lines_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} of {{ $labels.job }} is dropping log lines. Check whatever reads its standard error.

      - alert: TomcastNodeDown
        expr: up{job=~"tomcast.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not respond."

      # A voter outside the view is healthy while it keeps up as a follower.
      - alert: TomcastVoterOut
        expr: max by (job) ((tomcast_voters - tomcast_healthy_voters) and tomcast_ready == 1) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} works without {{ $value }} of its voters, and so survives fewer failures."

      # This averages, so a voter that catches up now and then does not reset it.
      - alert: TomcastVoterBehind
        expr: |
          max by (job, member) (avg_over_time(tomcast_member_healthy[5m])) < 0.5
          and on (job, member) tomcast_member_role{role=~"follower|joining"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.member }} of {{ $labels.job }} is connected but stays behind. tomcast status gives the reason.

      - alert: TomcastCredentialReloadFailed
        expr: tomcast_credential_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} of {{ $labels.job }} could not reload its credentials, and would not start with them. Its log gives the reason.

      - alert: TomcastViewsUnstable
        expr: max by (job) (sum by (job, node) (increase(tomcast_view_changes_total{cause=~"link|silence|slow|fault"}[15m]))) > 5
        labels: {severity: warning}
        annotations:
          summary: Members of {{ $labels.job }} are repeatedly excluded from the view. Check their networks and disks.

      - alert: TomcastSlowDisk
        expr: histogram_quantile(0.99, rate(tomcast_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Syncs on node {{ $labels.node }} of {{ $labels.job }} take over 100 ms. Check its disk.
