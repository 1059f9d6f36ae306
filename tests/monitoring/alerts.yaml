# For `promtool test rules`. Each alert is quiet at first, and then fires.
rule_files: [../../install/monitoring/alerts.yaml]
tests:
# The gang starves although its queue admits all the time.
- interval: 1m
  input_series:
  - {series: 'usher_oldest_pending_seconds{cluster_queue="llm"}', values: '0+60x400'}
  - {series: 'usher_admissions_total', values: '0+3x400'}
  alert_rule_test:
  - {eval_time: 5h, alertname: UsherWorkloadStarves, exp_alerts: []}
  - eval_time: 390m
    alertname: UsherWorkloadStarves
    exp_alerts:
    - exp_labels: {cluster_queue: "llm", severity: "warning"}
      exp_annotations:
        summary: A workload of llm has waited over 6 hours. Run `usher postmortem --from ago:24h`.
- interval: 1m
  input_series:
  - {series: 'usher_evictions_total', values: '0x60 2+2x30'}
  - {series: 'usher_admissions_total', values: '0+3x91'}
  alert_rule_test:
  - {eval_time: 1h, alertname: UsherEvictionStorm, exp_alerts: []}
  - eval_time: 85m
    alertname: UsherEvictionStorm
    exp_alerts:
    - exp_labels: {severity: "warning"}
      exp_annotations:
        summary: Over 20 workloads were evicted in 30 minutes. Run `usher postmortem --from ago:2h`.
- interval: 1m
  input_series:
  - {series: 'usher_lost_resource_seconds_total{cluster_queue="llm",resource="nvidia.com/gpu"}', values: '0+60x360 21660+3000x360'}
  - {series: 'kueue_cluster_queue_resource_usage{cluster_queue="llm",resource="nvidia.com/gpu",replica_role="leader"}', values: '64x721'}
  alert_rule_test:
  - {eval_time: 6h, alertname: UsherWorkIsLost, exp_alerts: []}
  - eval_time: 12h
    alertname: UsherWorkIsLost
    exp_alerts:
    - exp_labels: {cluster_queue: "llm", resource: "nvidia.com/gpu", severity: "warning"}
      exp_annotations:
        summary: Evictions threw away over a fifth of the GPU time of llm. Run `usher accounting --from ago:6h`.
- interval: 1m
  input_series:
  - {series: 'kueue_cluster_queue_status{cluster_queue="llm",status="pending"}', values: '1x60'}
  - {series: 'kueue_pending_workloads{cluster_queue="llm",status="inadmissible"}', values: '0x30 2x30'}
  alert_rule_test:
  - {eval_time: 30m, alertname: UsherQueueInactive, exp_alerts: []}
  - eval_time: 50m
    alertname: UsherQueueInactive
    exp_alerts:
    - exp_labels: {cluster_queue: "llm", severity: "warning"}
      exp_annotations:
        summary: Workloads wait in llm, which admits nothing. Run `usher get clusterqueues`.
- interval: 1m
  input_series:
  - {series: 'usher_leads{instance="a"}', values: '1x10 0x10'}
  - {series: 'usher_leads{instance="b"}', values: '0x21'}
  alert_rule_test:
  - {eval_time: 10m, alertname: UsherHasNoLeader, exp_alerts: []}
  - eval_time: 15m
    alertname: UsherHasNoLeader
    exp_alerts:
    - exp_labels: {severity: "critical"}
      exp_annotations:
        summary: No server writes the log, so nothing is admitted.
- interval: 1m
  input_series:
  - {series: 'usher_writer_failures_total{instance="a"}', values: '0x10 1x10'}
  alert_rule_test:
  - {eval_time: 10m, alertname: UsherWriterFails, exp_alerts: []}
  - eval_time: 12m
    alertname: UsherWriterFails
    exp_alerts:
    - exp_labels: {instance: "a", severity: "critical"}
      exp_annotations:
        summary: Commits fail on a. /readyz gives the cause, such as a full disk.
- interval: 1m
  input_series:
  - {series: 'usher_writer_busy_seconds{instance="a"}', values: '0x10 60+60x10'}
  alert_rule_test:
  - {eval_time: 10m, alertname: UsherWriterStuck, exp_alerts: []}
  - eval_time: 13m
    alertname: UsherWriterStuck
    exp_alerts:
    - exp_labels: {instance: "a", severity: "critical"}
      exp_annotations:
        summary: The writer of a hangs on its disk or on a very large request.
- interval: 1m
  input_series:
  - {series: 'usher_clock_offset_seconds{instance="a"}', values: '0x10 -300x20'}
  alert_rule_test:
  - {eval_time: 10m, alertname: UsherClockIsOff, exp_alerts: []}
  - eval_time: 25m
    alertname: UsherClockIsOff
    exp_alerts:
    - exp_labels: {instance: "a", severity: "warning"}
      exp_annotations:
        summary: The log's time differs from the clock of a.
- interval: 1m
  input_series:
  - {series: 'usher_requests_total{status="429"}', values: '0x10 1+1x20'}
  alert_rule_test:
  - {eval_time: 10m, alertname: UsherRefusesRequests, exp_alerts: []}
  - eval_time: 25m
    alertname: UsherRefusesRequests
    exp_alerts:
    - exp_labels: {status: "429", severity: "warning"}
      exp_annotations:
        summary: Requests get 429. 429 is a limit, and 500 a bug or damage.
