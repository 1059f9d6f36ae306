# Lets usher admit. It can change only namespaces that bind the ClusterRole usher-control-namespace to it.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: usher-system, name: usher-control}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: usher-control}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-control}
subjects:
- {kind: ServiceAccount, namespace: usher-system, name: usher-control}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: usher-control}
rules:
- apiGroups: [""]
  resources: [namespaces, nodes, pods, limitranges]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [kueue-manager-config, volcano-scheduler-configmap]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [kueue.x-k8s.io]
  resources:
    [admissionchecks, clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloadpriorityclasses, workloads]
  verbs: [list, watch]
- apiGroups: [kueue.x-k8s.io]
  resources: [clusterqueues/status, cohorts/status]
  verbs: [patch]
# To take Kueue's finalizer off those that are deleted once Kueue has gone.
- apiGroups: [kueue.x-k8s.io]
  resources: [admissionchecks, clusterqueues, resourceflavors, topologies]
  verbs: [patch]
- apiGroups: [batch, batch.volcano.sh]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [list, watch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [list, watch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [list, watch]
- apiGroups: [kubeflow.org]
  resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
  verbs: [list, watch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs, trainingruntimes, clustertrainingruntimes]
  verbs: [list, watch]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs, rayservices]
  verbs: [list, watch]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers]
  verbs: [list, watch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [list, watch]
- apiGroups: [scheduling.volcano.sh]
  resources: [podgroups, queues]
  verbs: [list, watch]
- apiGroups: [topology.volcano.sh]
  resources: [hypernodes]
  verbs: [list, watch]
# To see which namespaces Kueue manages.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: usher-control-namespace}
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [get, patch, delete]
# To mark a pod as a DisruptionTarget before deleting it.
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [batch, batch.volcano.sh]
  resources: [jobs]
  verbs: [get, patch]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get, patch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, patch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [get, patch]
- apiGroups: [kubeflow.org]
  resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
  verbs: [get, patch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [get, patch]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs, rayservices]
  verbs: [get, patch]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers]
  verbs: [get, patch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [get, patch]
- apiGroups: [scheduling.volcano.sh]
  resources: [podgroups, podgroups/status]
  verbs: [get, patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [create, patch, delete]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads/status, localqueues/status]
  verbs: [patch]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {namespace: usher-system, name: usher-control}
spec:
  replicas: 1
  serviceName: usher-control
  selector:
    matchLabels: {app.kubernetes.io/name: usher-control}
  template:
    metadata:
      labels: {app.kubernetes.io/name: usher-control}
    spec:
      serviceAccountName: usher-control
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      # It listens on the pod's loopback, so only the bridge and `kubectl port-forward` reach it.
      - name: server
        image: usher:0.1.0
        args: [serve, --data, /data/usher, --log-format, json]
        readinessProbe:
          exec: {command: [usher, get, head]}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 500m, memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: scratch, mountPath: /tmp}
      - name: bridge
        image: usher:0.1.0
        args: [bridge, control, --log-format, json]
        resources:
          requests: {cpu: 250m, memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      volumes:
      - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 20Gi}
