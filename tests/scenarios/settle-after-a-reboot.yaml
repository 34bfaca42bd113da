# The script exits and then reboots the node, which stays cordoned until it is back.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
jobs:
  - {reboots: 90s, rebootDelay: 1m}
expect: {runs: 2, maxAtOnce: 1, waits: [reboot]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: calm, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: settle, config: {for: 2m, rebootWithin: 5m}}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
  cordon: true
