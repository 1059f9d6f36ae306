# Both modes at once. install/record and install/control each keep one of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, record.yaml, control.yaml, webhook.yaml, certificate.yaml]
# Name your image here.
images:
- {name: usher, newName: usher, newTag: 0.1.0}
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
            args: [bridge, webhook, --listen, "0.0.0.0:9443", --tls-secret, usher-system/usher-webhook-certificate]
            volumeMounts:
            - {$patch: delete, mountPath: /tls}
            - {name: scratch, mountPath: /tmp}
          volumes:
          - {$patch: delete, name: tls}
          - {name: scratch, emptyDir: {medium: Memory}}
