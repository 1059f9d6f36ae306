# Records a cluster that Kueue runs: kubectl apply -k install/record
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../deploy]
patches:
- target: {name: "usher|usher-control.*|usher-webhook.*"}
  patch: '{$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}'
