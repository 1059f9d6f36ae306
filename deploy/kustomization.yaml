# Both modes at once. install/record and install/control each keep one of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, record.yaml, control.yaml, webhook.yaml, certificate.yaml]
# Name your image here.
images:
- {name: usher, newName: usher, newTag: 0.1.0}
configMapGenerator:
- {namespace: usher-system, name: usher-control-job-kinds, files: [job-kinds.yaml]}
patches:
# The webhook issues its own certificate, and writes it to memory where webhook.yaml mounts a Secret.
- patch: |-
    apiVersion: apps/v1
    kind: Deployment
    metadata: {namespace: usher-system, name: usher-webhook}
    spec:
      template:
        spec:
          serviceAccountName: usher-webhook
          automountServiceAccountToken: true
          containers:
          - name: webhook
            args: [bridge, webhook, --listen, "0.0.0.0:9443", --tls-secret, usher-system/usher-webhook-certificate,
              --job-kinds, /job-kinds]
            volumeMounts:
            - {$patch: delete, mountPath: /tls}
            - {name: scratch, mountPath: /tmp}
            - {name: job-kinds, mountPath: /job-kinds}
          volumes:
          - {$patch: delete, name: tls}
          - {name: scratch, emptyDir: {medium: Memory}}
          - {name: job-kinds, configMap: {name: usher-control-job-kinds}}
- patch: |-
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {namespace: usher-system, name: usher-control}
    spec:
      template:
        spec:
          containers:
          - name: server
          - name: bridge
            args: [bridge, control, --log-format, json, --job-kinds, /job-kinds]
            volumeMounts:
            - {name: job-kinds, mountPath: /job-kinds}
          volumes:
          - {name: job-kinds, configMap: {name: usher-control-job-kinds}}
# With credentials, it can also send what names no queue to its namespace's LocalQueue `default`, if there is one.
- patch: |-
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata: {name: usher}
    webhooks:
    - name: default-queue.usher-system.svc
      admissionReviewVersions: [v1]
      sideEffects: None
      failurePolicy: Fail
      clientConfig:
        service: {namespace: usher-system, name: usher-webhook, path: /default-queue}
      namespaceSelector:
        matchLabels: {usher/control: "true"}
      rules:
      - operations: [CREATE]
        apiGroups: ["", apps, batch, jobset.x-k8s.io, kubeflow.org, leaderworkerset.x-k8s.io, ray.io,
          sparkoperator.k8s.io, trainer.kubeflow.org, workload.codeflare.dev]
        apiVersions: ["*"]
        resources: [appwrappers, deployments, jaxjobs, jobs, jobsets, leaderworkersets, mpijobs, paddlejobs, pods,
          pytorchjobs, rayclusters, rayjobs, rayservices, sparkapplications, statefulsets, tfjobs, trainjobs, xgboostjobs]
      matchConditions:
      - name: names-no-queue
        expression: "!has(object.metadata.labels) || !('kueue.x-k8s.io/queue-name' in object.metadata.labels)"
      - name: is-no-owned-pod
        expression: request.kind.kind != 'Pod' || !has(object.metadata.ownerReferences)
