# Prometheus rules for usher. Name this file under `rule_files`.
groups:
- name: usher-queues
  rules:
  - alert: UsherWorkloadStarves
    expr: max by (cluster_queue) (usher_oldest_pending_seconds) > 6 * 3600
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A workload of {{ $labels.cluster_queue }} has waited over 6 hours. Run `usher postmortem --from ago:24h`.
  - alert: UsherEvictionStorm
    expr: sum(increase(usher_evictions_total[30m])) > 20 and sum(increase(usher_evictions_total[30m])) > 0.25 * sum(increase(usher_admissions_total[30m]))
    labels: {severity: warning}
    annotations:
      summary: Over 20 workloads were evicted in 30 minutes. Run `usher postmortem --from ago:2h`.
  - alert: UsherWorkIsLost
    expr: |
      sum by (cluster_queue, resource) (rate(usher_lost_resource_seconds_total{resource=~".*gpu"}[6h]))
        > 0.2 * sum by (cluster_queue, resource) (avg_over_time(kueue_cluster_queue_resource_usage{replica_role!="follower"}[6h]))
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Evictions threw away over a fifth of the GPU time of {{ $labels.cluster_queue }}. Run `usher accounting --from ago:6h`.
  - alert: UsherQueueInactive
    expr: |
      max by (cluster_queue) (kueue_cluster_queue_status{status="pending"}) == 1
        and sum by (cluster_queue) (kueue_pending_workloads) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Workloads wait in {{ $labels.cluster_queue }}, which admits nothing. Run `usher get clusterqueues`.
- name: usher-server
  rules:
  - alert: UsherHasNoLeader
    expr: sum(usher_leads) == 0 or absent(usher_leads)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No server writes the log, so nothing is admitted.
  - alert: UsherWriterFails
    expr: increase(usher_writer_failures_total[10m]) > 0
    labels: {severity: critical}
    annotations:
      summary: Commits fail on {{ $labels.instance }}. /readyz gives the cause, such as a full disk.
  - alert: UsherWriterStuck
    expr: usher_writer_busy_seconds > 5
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: The writer of {{ $labels.instance }} hangs on its disk or on a very large request.
  - alert: UsherClockIsOff
    expr: abs(usher_clock_offset_seconds) > 5
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The log's time differs from the clock of {{ $labels.instance }}.
  - alert: UsherRefusesRequests
    expr: sum by (status) (rate(usher_requests_total{status=~"429|500"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Requests get {{ $labels.status }}. 429 is a limit, and 500 a bug or damage.
