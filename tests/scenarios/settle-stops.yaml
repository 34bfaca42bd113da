# A node that never gets healthy stops the rollout, however many nodes `failures` may skip.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 3
events:
  - {at: 30s, node: node-2, conditions: {DiskPressure: true}}
expect: {outcome: failed, waits: [DiskPressure]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settle, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: settle, config: {for: 5m, timeout: 30m}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: failures, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: failures, config: {skip: 100%}}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
