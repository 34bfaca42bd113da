# Two nodes are done before `canary` is there. Their soak runs from their upgrade, though they were Ready all along.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 3
jobs:
  - {takes: 20m}
controller: {jobDeadline: 1h}
events:
  - {at: 5s, plan: os, annotations: {usher.upgrade.cattle.io/paused: looking into it}}
  - at: 22m
    apply:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: ramp, labels: {usher.upgrade.cattle.io/policy: "true"}}
      data: {policy.yaml: "{stock: canary, config: {steps: [1, 100%], soak: 10m}}"}
  - {at: 23m, plan: os, annotations: {usher.upgrade.cattle.io/paused: null}}
expect: {atLeast: 50m}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec: {version: v2, concurrency: 2, nodeSelector: {}, upgrade: {image: example.org/os}}
