rule_files: [alerts.yml]

tests:
  - name: a healthy group, through a rolling restart, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast",instance="b"}', values: 1x26}
      - {series: 'up{job="tomcast",instance="a"}', values: 1x5 0 1x20}
      - {series: 'tomcast_ready{job="tomcast",node="1"}', values: 1x5 0 1x20}
      - {series: 'tomcast_ready{job="tomcast",node="2"}', values: 1x26}
      - {series: 'tomcast_voters{job="tomcast",node="2"}', values: 3x26}
      - {series: 'tomcast_healthy_voters{job="tomcast",node="2"}', values: 3x5 2 3x20}
      - {series: 'tomcast_view_changes_total{job="tomcast",node="2",cause="leave"}', values: 0+1x26}
    promql_expr_test:
      - {eval_time: 6m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - {eval_time: 20m, expr: ALERTS, exp_samples: []}

  - name: one voter is down
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast",instance="b"}', values: 1x26}
      - {series: 'up{job="tomcast",instance="c"}', values: 0x10}
      - {series: 'tomcast_ready{job="tomcast",node="1"}', values: 1x10}
      - {series: 'tomcast_voters{job="tomcast",node="1"}', values: 3x10}
      - {series: 'tomcast_healthy_voters{job="tomcast",node="1"}', values: 2x10}
    promql_expr_test:
      - eval_time: 6m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TomcastNodeDown"}', value: 1}
          - {labels: '{alertname="TomcastVoterOut"}', value: 1}

  - name: the majority is lost
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast",instance="b"}', values: 1x26}
      - {series: 'tomcast_ready{job="tomcast",node="1"}', values: 0x10}
      - {series: 'tomcast_voters{job="tomcast",node="1"}', values: 3x10}
      - {series: 'tomcast_healthy_voters{job="tomcast",node="1"}', values: 0x10}
    promql_expr_test:
      - eval_time: 6m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TomcastGroupWaiting"}', value: 1}

  - name: a disk is failing
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast",instance="b"}', values: 1x26}
      - {series: 'tomcast_hold_back_head_age_seconds{job="tomcast",node="1"}', values: 8x20}
      - {series: 'tomcast_view_changes_total{job="tomcast",node="1",cause="slow"}', values: 0+1x20}
      - {series: 'tomcast_sync_duration_seconds_bucket{job="tomcast",node="1",le="0.1"}', values: 0+10x20}
      - {series: 'tomcast_sync_duration_seconds_bucket{job="tomcast",node="1",le="1"}', values: 0+20x20}
      - {series: 'tomcast_sync_duration_seconds_bucket{job="tomcast",node="1",le="+Inf"}', values: 0+20x20}
    promql_expr_test:
      - eval_time: 16m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TomcastDeliveryStalled"}', value: 1}
          - {labels: '{alertname="TomcastSlowDisk"}', value: 1}
          - {labels: '{alertname="TomcastViewsUnstable"}', value: 1}

  - name: the whole group is down
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast",instance="a"}', values: 1x2 0x10}
      - {series: 'up{job="tomcast",instance="b"}', values: 1x2 0x10}
    promql_expr_test:
      - eval_time: 2m
        expr: count by (alertname, job) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples: []
      - eval_time: 5m
        expr: count by (alertname, job) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - {labels: '{alertname="TomcastGroupDown",job="tomcast"}', value: 1}

  - name: the targets of one group of two vanish
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast-a",instance="a"}', values: 1x2 stale}
      - {series: 'up{job="tomcast-b",instance="b"}', values: 1x10}
    promql_expr_test:
      - eval_time: 2m
        expr: count by (alertname, job) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples: []
      - eval_time: 6m
        expr: count by (alertname, job) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - {labels: '{alertname="TomcastTargetsMissing",job="tomcast-a"}', value: 1}

  - name: there never were any targets
    interval: 1m
    input_series:
      - {series: 'up{job="other",instance="a"}', values: 1x10}
    promql_expr_test:
      - eval_time: 6m
        expr: count by (alertname, job) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - {labels: '{alertname="TomcastTargetsMissing"}', value: 1}

  - name: replicas disagree, briefly and then permanently
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast",instance="a"}', values: 1x20}
      - {series: 'tomcast_state_disputed{job="tomcast",node="1"}', values: 0 1 0 1x10}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname, job) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples: []
      - eval_time: 5m
        expr: count by (alertname, job) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - {labels: '{alertname="TomcastStateDisputed",job="tomcast"}', value: 1}

  - name: snapshots fail, storage is corrupt and log lines are dropped
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast",instance="a"}', values: 1x20}
      - {series: 'tomcast_snapshot_failing{job="tomcast",node="1"}', values: 1x20}
      - {series: 'tomcast_storage_corrupt{job="tomcast",node="1"}', values: 1x20}
      - {series: 'tomcast_log_lines_dropped_total{job="tomcast",node="1"}', values: 0+5x20}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname, job) (ALERTS{alertstate="firing", severity="warning"})
        exp_samples:
          - {labels: '{alertname="TomcastSnapshotFailing",job="tomcast"}', value: 1}
          - {labels: '{alertname="TomcastLogLinesDropped",job="tomcast"}', value: 1}
      - eval_time: 10m
        expr: count by (alertname, job) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - {labels: '{alertname="TomcastStorageCorrupt",job="tomcast"}', value: 1}

  - name: a follower that keeps up raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast",instance="a"}', values: 1x20}
      - {series: 'tomcast_ready{job="tomcast",node="1"}', values: 1x20}
      - {series: 'tomcast_voters{job="tomcast",node="1"}', values: 3x20}
      - {series: 'tomcast_view_members{job="tomcast",node="1"}', values: 2x20}
      - {series: 'tomcast_healthy_voters{job="tomcast",node="1"}', values: 3x20}
      - {series: 'tomcast_member_healthy{job="tomcast",node="1",member="3"}', values: 1x20}
      - {series: 'tomcast_member_role{job="tomcast",node="1",member="3",role="follower",excluded="distant"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 20m, expr: ALERTS, exp_samples: []}

  - name: a follower is mostly behind, and a reload has failed
    interval: 1m
    input_series:
      - {series: 'up{job="tomcast",instance="a"}', values: 1x20}
      - {series: 'tomcast_ready{job="tomcast",node="1"}', values: 1x20}
      - {series: 'tomcast_voters{job="tomcast",node="1"}', values: 3x20}
      - {series: 'tomcast_healthy_voters{job="tomcast",node="1"}', values: 2x2 3 2x2 3 2x2 3 2}
      - {series: 'tomcast_member_healthy{job="tomcast",node="1",member="3"}', values: 0x2 1 0x2 1 0x2 1 0}
      - {series: 'tomcast_member_role{job="tomcast",node="1",member="3",role="follower",excluded="slow_disk"}', values: 1x20}
      - {series: 'tomcast_credential_reload_failed{job="tomcast",node="1"}', values: 1x20}
    promql_expr_test:
      - eval_time: 12m
        expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TomcastVoterBehind",member="3"}', value: 1}
          - {labels: '{alertname="TomcastCredentialReloadFailed"}', value: 1}
