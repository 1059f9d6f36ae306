# Reservations with backfill, aging, packing by end time, and preemption that loses the least work.
# An empty spec gives the recommended settings. See docs/policy.md.
apiVersion: usher/v1
kind: SchedulingPolicy
metadata:
  name: default
spec: {}
