# The Plan would drain all four nodes at once, and three of them are needed for the pods.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: node, count: 4, allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
workloads:
  - {name: web, replicas: 12, requests: {cpu: 1, memory: 1Gi}}
expect:
  runs: 4
  maxAtOnce: 1
  waits: [no other node has room for pod default/web]
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 4
  nodeSelector: {}
  drain: {}
  upgrade: {image: example/os}
