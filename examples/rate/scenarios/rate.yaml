# Two Plans on 12 nodes make 24 starts, and a restart of the controller forgets none.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: node, count: 12}
events:
  - {at: 30m, controllerDown: 1m}
expect:
  runs: 24
  atLeast: 2h
  within: 2h10m
  waits: [10 nodes have started in the last 1h]
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 4
  nodeSelector: {}
  upgrade: {image: example/os}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: k3s}
spec:
  version: v2
  concurrency: 4
  nodeSelector: {}
  upgrade: {image: example/k3s}
