# A failed node keeps its slot until a person asks for another try.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
controller: {backoffLimit: 0}
jobs:
  - {node: node-1, times: 1, fails: disk full}
events:
  - {at: 1h, node: node-1, annotations: {usher.upgrade.cattle.io/retry: os}}
expect: {runs: 3, atLeast: 1h}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
  cordon: true
