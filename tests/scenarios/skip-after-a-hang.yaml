# A script that hangs is told to stop at its deadline. The next node waits until it has.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
controller: {jobDeadline: 5m}
jobs:
  - {node: node-2, takes: 1h, stopsAfter: 30s}
expect: {order: [node-2, node-1], maxAtOnce: 1}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: unattended
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: failures
    config: {retries: 0, skip: 1}
