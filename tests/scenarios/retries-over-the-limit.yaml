# More nodes have failed than the concurrency now allows. Their retries go in turn.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
controller: {backoffLimit: 0}
jobs:
  - {version: v2, fails: bad build}
events:
  - {at: 5m, plan: os, spec: {version: v3, concurrency: 1}}
expect: {runs: 4, atLeast: 7m}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 2
  nodeSelector: {}
  upgrade: {image: example.org/os}
