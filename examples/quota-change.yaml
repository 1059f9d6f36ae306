# An edit for the demo's cluster that looks harmless: pretrain keeps 16 of its GPUs, and may borrow 8 more.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: pretrain}
spec:
  cohortName: gpu-pool
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [cpu, nvidia.com/gpu]
    flavors:
    - name: h100
      resources: [{name: cpu, nominalQuota: 768}, {name: nvidia.com/gpu, nominalQuota: 16, borrowingLimit: 8}]
