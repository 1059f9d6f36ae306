# Makes Jobs start suspended and Pods gated, in namespaces labelled usher/control=true.
# It needs the Secret usher-webhook-tls and a caBundle: see docs/bridge.md.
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
  # So that nothing else depends on the webhook being up.
  matchConditions:
  - name: is-queued
    expression: >-
      (has(object.metadata.labels) && 'kueue.x-k8s.io/queue-name' in object.metadata.labels)
      || (has(object.metadata.annotations) && 'scheduling.k8s.io/group-name' in object.metadata.annotations)
      || (has(object.spec.schedulerName) && object.spec.schedulerName == 'volcano')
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
