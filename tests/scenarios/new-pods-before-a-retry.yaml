# A pod comes to a node between its failure and its retry. The retry waits for that workload too.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 1
workloads:
  - {name: web, replicas: 0, readyAfter: 5m}
jobs:
  - {fails: disk full, times: 1}
controller: {backoffLimit: 0}
events:
  - {at: 5m, node: node-1, cordoned: false}
  - {at: 6m, workload: web, replicas: 1}
  - {at: 20m, node: node-1, annotations: {usher.upgrade.cattle.io/retry: os}}
expect: {waits: [Deployment default/web has 0 of 1 ready]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
  drain: {}
