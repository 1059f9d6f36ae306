apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config, namespace: kueue-system}
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    metrics: {bindAddress: ":8443"}
    fairSharing: {preemptionStrategies: [LessThanInitialShare]}
    waitForPodsReady: {timeout: 10m, recoveryTimeout: 0s, requeuingStrategy: {timestamp: Creation, backoffLimitCount: 3}}
    admissionFairSharing: {usageHalfLifeTime: 168h, resourceWeights: {cpu: 0.1}}
    resources:
      excludeResourcePrefixes: [example.com/]
      transformations: [{input: vendor.io/slice, strategy: Replace, multiplyBy: cpu, outputs: {credits: 250m}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap, namespace: volcano-system}
data:
  volcano-scheduler.conf: 'actions: "enqueue, allocate, reclaim"'
---
{apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {team: lab}}}
---
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {rack: r1}}
spec: {unschedulable: true, taints: [{key: gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: 7910m, memory: 32Gi, pods: 110}, conditions: [{type: Ready, status: True}]}
---
{apiVersion: usher/v1, kind: NodeUsage, metadata: {name: n1}, spec: {requests: {cpu: 200m, pods: 2}}}
---
apiVersion: kueue.x-k8s.io/v1alpha1
kind: Topology
metadata: {name: hall}
spec: {levels: [{nodeLabel: rack}, {nodeLabel: kubernetes.io/hostname}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: gpu}
spec:
  nodeLabels: {pool: gpu}
  nodeTaints: [{key: spot, value: "true", effect: NoExecute}]
  tolerations: [{operator: Exists}, {key: gpu, effect: NoExecute, tolerationSeconds: 60}]
  topologyName: hall
---
{apiVersion: kueue.x-k8s.io/v1alpha1, kind: Cohort, metadata: {name: all}, spec: {parent: top, fairSharing: {weight: 0.5}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: lab}
spec:
  cohortName: all
  namespaceSelector: {matchLabels: {team: lab}, matchExpressions: [{key: tier, operator: Exists}]}
  queueingStrategy: StrictFIFO
  stopPolicy: Hold
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: gpu
          resources:
            - {name: cpu, nominalQuota: 9.5, borrowingLimit: 2, lendingLimit: 500m}
            - {name: memory, nominalQuota: 36Gi}
  flavorFungibility: {whenCanBorrow: TryNextFlavor, preference: PreemptionOverBorrowing}
  preemption:
    withinClusterQueue: LowerOrNewerEqualPriority
    reclaimWithinCohort: Any
    borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: -5}
  admissionChecksStrategy: {admissionChecks: [{name: budget, onFlavors: [gpu]}]}
  admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: q}, spec: {clusterQueue: lab, fairSharing: {weight: 2}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: budget}
spec: {controllerName: example.com/budget}
status: {conditions: [{type: Active, status: "False"}]}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: high}, value: 1000}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: -1, globalDefault: true}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata, overhead: {podFixed: {cpu: 250m}}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: bounds}
spec: {limits: [{type: Container, max: {cpu: 4}, min: {memory: 1Ki}}, {type: Pod, max: {cpu: 16}}]}
---
{apiVersion: v1, kind: Pod, metadata: {name: agent}, spec: {nodeName: n1, containers: [{name: agent}]}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: gang, annotations: {usher/runtime: 1h}}
spec:
  minMember: 4
  minTaskMember: {worker: 4}
  priorityClassName: low
  networkTopology: {highestTierName: spine}
  subGroupPolicy:
    - name: shard
      labelSelector: {matchLabels: {role: worker}}
      matchLabelKeys: [shard]
      subGroupSize: 2
      minSubGroups: 2
      networkTopology: {mode: hard, highestTierAllowed: 1}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: vision, annotations: {volcano.sh/hierarchy: root/lab/vision, volcano.sh/hierarchy-weights: 1/2/8}}
spec: {weight: 3, parent: lab, guarantee: {resource: {cpu: 1}}, deserved: {cpu: 2}, capability: {cpu: 3}}
status: {state: Closed}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: s1}
spec:
  tier: 2
  tierName: spine
  members:
    - {type: HyperNode, selector: {exactMatch: {name: leaf1}}}
    - {type: Node, selector: {exactMatch: {name: n1}}}
    - {type: Node, selector: {regexMatch: {pattern: "^n[2-4]$"}}}
    - {type: Node, selector: {labelMatch: {matchLabels: {rack: r1}}}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: mpi}
spec:
  mlPolicy: {numNodes: 2, mpi: {runLauncherAsNode: true}}
  podGroupPolicy: {volcano: {networkTopology: {highestTierAllowed: 2}}}
  template:
    metadata: {annotations: {scheduling.volcano.sh/queue-name: vision}}
    spec:
      replicatedJobs:
      - name: launcher
        template:
          metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {priorityClassName: high, containers: [{name: node}]}}}
      - name: node
        replicas: 2
        template:
          spec:
            parallelism: 3
            template:
              metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: rack}}
              spec: {containers: [{name: node}]}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: plain}
spec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: {containers: [{name: node}]}}}}}]}}}
---
apiVersion: usher/v1
kind: SchedulingPolicy
metadata: {name: lab}
spec: {cohortName: lab, longWait: 6h, defaultRunTime: 30m, minRunTime: 5m, maxPreemptionDelay: 2h}
