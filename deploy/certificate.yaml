# What the webhook needs to issue its own certificate: a Secret that it fills, and the right to set its own caBundle.
apiVersion: v1
kind: Secret
metadata: {namespace: usher-system, name: usher-webhook-certificate}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: usher-system, name: usher-webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: usher-system, name: usher-webhook-certificate}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [usher-webhook-certificate]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: usher-system, name: usher-webhook-certificate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-webhook-certificate}
subjects:
- {kind: ServiceAccount, namespace: usher-system, name: usher-webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: usher-webhook-certificate}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [usher]
  verbs: [get, patch]
# Not for the certificate: to see whether a namespace has a default queue.
- apiGroups: [kueue.x-k8s.io]
  resources: [localqueues]
  resourceNames: [default]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: usher-webhook-certificate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-webhook-certificate}
subjects:
- {kind: ServiceAccount, namespace: usher-system, name: usher-webhook}
