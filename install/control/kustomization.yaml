# Lets usher admit: kubectl apply -k install/control
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../deploy]
patches:
- target: {name: usher-record.*}
  patch: '{$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}'
