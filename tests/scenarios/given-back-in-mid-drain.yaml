# A pause gives a node back in mid-drain. The Plan is resumed at once, and waits for the pod that it had evicted.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
workloads:
  - {name: db, kind: StatefulSet, nodes: [node-1, node-2], readyAfter: 4m, stopsAfter: 30s}
events:
  - {at: 10s, plan: os, annotations: {usher.upgrade.cattle.io/paused: looking into it}}
  - {at: 20s, plan: os, annotations: {usher.upgrade.cattle.io/paused: null}}
expect: {waits: ["ended early: StatefulSet default/db has 1 of 2 ready"]}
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
