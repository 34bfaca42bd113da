# The node renews its Lease and then goes down. Its workload recovers elsewhere while the node still passes for Ready.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: [{name: node-1, labels: {old: "true"}}, {name: node-2}]
workloads:
  - {name: web, replicas: 1, readyAfter: 2m}
jobs:
  - {takes: 1m, reboots: 10m, rebootDelay: 25s}
expect: {atLeast: 11m}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 1
  nodeSelector: {matchLabels: {old: "true"}}
  upgrade: {image: example.org/os}
  drain: {}
