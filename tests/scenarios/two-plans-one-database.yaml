# A second Plan arrives while the database has yet to recover from the first. It drains nothing until it has.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 3
workloads:
  - {name: db, kind: StatefulSet, nodes: [node-1, node-2, node-3], readyAfter: 10m}
events:
  - at: 5m
    apply:
      apiVersion: upgrade.cattle.io/v1
      kind: Plan
      metadata: {name: storage}
      spec: {version: v2, concurrency: 1, nodeSelector: {}, upgrade: {image: example.org/storage}, drain: {}}
expect: {waits: ["StatefulSet default/db has yet to recover from os on"]}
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
