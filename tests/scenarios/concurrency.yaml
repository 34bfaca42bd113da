# Two nodes at a time, and one that is opted out.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: web, count: 5}
  - {name: spare, labels: {plan.upgrade.cattle.io/os: disabled}}
jobs:
  - {takes: 2m}
  - {node: web-1, takes: 5m}
expect: {runs: 5, maxAtOnce: 2}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 2
  nodeSelector: {}
  upgrade: {image: example.org/os}
