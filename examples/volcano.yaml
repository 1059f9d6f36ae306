# A Volcano gang that starts with its parameter server and as many workers as fit, but at least two.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: recommender
spec:
  deserved: {cpu: 14}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ranker
spec:
  queue: recommender
  minAvailable: 3
  tasks:
  - name: ps
    replicas: 1
    template:
      spec:
        containers:
        - {name: ps, image: "ranker:1", resources: {requests: {cpu: 2}}}
  - name: worker
    replicas: 6
    minAvailable: 2
    template:
      spec:
        containers:
        - {name: worker, image: "ranker:1", resources: {requests: {cpu: 4}}}
