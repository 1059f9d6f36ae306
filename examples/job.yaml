# Twelve GPUs: the eight of its own queue in queues.yaml, and four borrowed.
apiVersion: batch/v1
kind: Job
metadata:
  name: segment
  labels:
    kueue.x-k8s.io/queue-name: vision
  annotations:
    usher/runtime: 40m
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: train
        image: segment:1
        resources:
          requests: {cpu: 8}
          limits: {nvidia.com/gpu: 4}
