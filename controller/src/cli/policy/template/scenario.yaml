# Six nodes in two racks. The Plan would take four at once, and the policy lets two go.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: node, count: 6, labels: {rack: [a, b]}}
expect:
  runs: 6
  maxAtOnce: 2
  waits: [another node of its rack]
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: os
spec:
  version: v2
  concurrency: 4
  nodeSelector: {}
  upgrade:
    image: registry.example/os-upgrade
