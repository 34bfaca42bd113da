# A batch job outlasts the drain's timeout many times over, and holds only its own rack.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: node, count: 6, labels: {rack: [a, b]}}
reads:
  batch: [{metadata: {name: render}, spec: {nodeName: node-1}, status: {phase: Running}}]
events:
  - {at: 2h, reads: {batch: []}}
expect:
  runs: 6
  maxAtOnce: 2
  atLeast: 2h
  within: 2h4m
  waits: [another node of its rack, batch pod render]
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 4
  nodeSelector: {}
  drain: {timeout: 5m}
  upgrade: {image: example/os}
