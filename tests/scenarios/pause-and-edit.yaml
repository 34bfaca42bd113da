# A pause lets the running node finish, and a new version starts over.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 3
events:
  - {at: 30s, plan: os, annotations: {usher.upgrade.cattle.io/paused: looking into it}}
  - {at: 10m, plan: os, spec: {version: v3}, annotations: {usher.upgrade.cattle.io/paused: null}}
  - {at: 10m30s, controllerDown: 2m}
expect: {runs: 4, waits: [looking into it]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
