# A kind of your own, and a job of that kind: usher simulate -f examples/queues.yaml -f examples/job-kind.yaml
apiVersion: usher/v1
kind: JobKind
metadata: {name: simulation}
spec:
  apiVersion: example.com/v1
  kind: Simulation
  suspend: spec.paused
  roles:
  - {name: coordinator, template: spec.coordinator}
  - {each: spec.pools, name: name, template: template, count: size, indexLabel: example.com/index}
  succeeded: {path: status.phase, values: [Done]}
  failed: {condition: Crashed}
---
apiVersion: example.com/v1
kind: Simulation
metadata:
  name: weather
  labels: {kueue.x-k8s.io/queue-name: vision}
spec:
  coordinator:
    spec:
      containers:
      - {name: main, image: weather:1, resources: {requests: {cpu: 2}}}
  pools:
  - name: solvers
    size: 4
    template:
      spec:
        containers:
        - {name: main, image: weather:1, resources: {limits: {nvidia.com/gpu: 1}}}
