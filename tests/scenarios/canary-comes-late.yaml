# Three nodes begin to prepare before `canary` is there. One goes on, and the others wait for its soak.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 3
events:
  - at: 5s
    apply:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: ramp, labels: {usher.upgrade.cattle.io/policy: "true"}}
      data: {policy.yaml: "{stock: canary, config: {steps: [1, 100%], soak: 10m}}"}
expect: {atLeast: 12m, waits: [step 1 (1 node) is soaking]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 3
  nodeSelector: {}
  upgrade: {image: example.org/os}
  prepare: {image: example.org/fetch}
  cordon: true
