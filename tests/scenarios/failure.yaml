# With nobody to retry it, a failed node ends the rollout.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 3
controller: {backoffLimit: 1}
jobs:
  - {fails: disk full, exitCode: 28}
expect: {outcome: failed, runs: 2, waits: [disk full]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
