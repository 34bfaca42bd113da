# More nodes are current than one pass leaves out. Only the other two get a Job.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: new, count: 150, osImage: Ubuntu 24.04.3 LTS}
  - {name: old, count: 2, osImage: Ubuntu 24.04.2 LTS}
expect:
  runs: 2
  within: 5m
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: 24.04.3
  concurrency: 4
  nodeSelector: {}
  drain: {}
  upgrade: {image: example/os}
