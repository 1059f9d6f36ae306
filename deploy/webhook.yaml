# Makes jobs start suspended and Pods gated, in namespaces labelled usher/control=true.
# It needs the Secret usher-webhook-tls and a caBundle: see docs/install.md.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: usher}
webhooks:
- name: hold.usher-system.svc
  admissionReviewVersions: [v1]
  sideEffects: None
  # What slipped past would run without quota.
  failurePolicy: Fail
  # Another webhook may add the queue label.
  reinvocationPolicy: IfNeeded
  clientConfig:
    service: {namespace: usher-system, name: usher-webhook, path: /mutate}
  namespaceSelector:
    matchLabels: {usher/control: "true"}
  rules:
  - {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets]}
  - {operations: [CREATE, UPDATE], apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets]}
  - operations: [CREATE, UPDATE]
    apiGroups: [leaderworkerset.x-k8s.io]
    apiVersions: [v1]
    resources: [leaderworkersets]
  - operations: [CREATE, UPDATE]
    apiGroups: [kubeflow.org]
    apiVersions: [v1, v2beta1]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
  - {operations: [CREATE, UPDATE], apiGroups: [trainer.kubeflow.org], apiVersions: [v1alpha1], resources: [trainjobs]}
  - operations: [CREATE, UPDATE]
    apiGroups: [ray.io]
    apiVersions: [v1]
    resources: [rayclusters, rayjobs, rayservices]
  - operations: [CREATE, UPDATE]
    apiGroups: [workload.codeflare.dev]
    apiVersions: [v1beta2]
    resources: [appwrappers]
  - operations: [CREATE, UPDATE]
    apiGroups: [sparkoperator.k8s.io]
    apiVersions: [v1beta2]
    resources: [sparkapplications]
  - {operations: [CREATE, UPDATE], apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [jobs]}
  # So that nothing else depends on the webhook being up.
  matchConditions:
  - name: is-queued
    expression: >-
      (has(object.metadata.labels) && 'kueue.x-k8s.io/queue-name' in object.metadata.labels)
      || request.kind.group == 'batch.volcano.sh'
      || (request.kind.kind == 'Pod' && (
      (has(object.spec.schedulerName) && object.spec.schedulerName == 'volcano')
      || (has(object.metadata.annotations) && ('scheduling.k8s.io/group-name' in object.metadata.annotations
      || ('usher/job' in object.metadata.annotations && !(has(object.spec.schedulingGates)
      && object.spec.schedulingGates.exists(gate, gate.name == 'usher/admission')))))))
  # An edit could take the marks off a pod template. Stopping a job must work while the webhook is down.
  - name: is-new-or-edited
    expression: >-
      request.operation == 'CREATE'
      || (request.userInfo.username != 'system:serviceaccount:usher-system:usher-control'
      && (object.?spec != oldObject.?spec || object.metadata.?labels != oldObject.metadata.?labels))
---
apiVersion: v1
kind: Service
metadata: {namespace: usher-system, name: usher-webhook}
spec:
  selector: {app.kubernetes.io/name: usher-webhook}
  ports:
  - {port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: usher-system, name: usher-webhook}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: usher-webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: usher-webhook}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: webhook
        image: usher:0.1.0
        args: [bridge, webhook, --listen, "0.0.0.0:9443", --tls-cert, /tls/tls.crt, --tls-key, /tls/tls.key]
        ports:
        - {name: https, containerPort: 9443}
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /healthz}
        resources:
          requests: {cpu: 50m, memory: 32Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
      - name: tls
        secret: {secretName: usher-webhook-tls}
