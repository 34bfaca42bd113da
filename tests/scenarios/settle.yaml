# The next node waits for the database, and the wait begins again after a lapse and after a restart.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
workloads:
  - {name: db, kind: StatefulSet, nodes: [node-1, node-2], readyAfter: 4m}
events:
  - {at: 8m, workload: db, broken: 1}
  - {at: 9m, workload: db, broken: 0}
  - {at: 15m, controllerDown: 1m}
expect: {runs: 2, maxAtOnce: 1, atLeast: 25m, waits: [default/db has 1 of 2 ready]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: calm, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: settle, config: {for: 5m}}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
  drain: {}
