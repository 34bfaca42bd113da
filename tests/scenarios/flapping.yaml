# Each lapse in the node's health starts the wait again.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
events:
  - {at: 2m, node: node-2, flaps: {down: 30s, up: 3m, times: 2}}
expect: {atLeast: 17m}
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
  name: calm
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: settle
    config: {for: 5m}
