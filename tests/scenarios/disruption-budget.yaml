# With `workloads` waived, the budget has the second drain wait until the database has recovered from the first.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 3
workloads:
  - {name: db, kind: StatefulSet, nodes: [node-1, node-2, node-3], readyAfter: 4m, maxUnavailable: 1}
expect: {maxAtOnce: 1, waits: [budget default/db]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os, annotations: {usher.upgrade.cattle.io/waive: workloads}}
spec:
  version: v2
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
  drain: {}
