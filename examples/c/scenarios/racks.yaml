# Nine nodes in three racks. The Plan would take five at once, and the policy lets three go.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: node, count: 9, labels: {rack: [a, b, c]}}
expect:
  runs: 9
  maxAtOnce: 3
  within: 4m
  waits: [another node of its rack]
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 5
  nodeSelector: {}
  upgrade: {image: example/os}
