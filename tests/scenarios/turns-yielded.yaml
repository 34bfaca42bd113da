# A Plan whose prepare fails yields the turn, and a deleted Plan keeps it until its Job has ended.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
controller: {backoffLimit: 0, jobTtl: 1m}
jobs:
  - {plan: firmware, container: prepare, times: 1, fails: no mirror}
events:
  - {at: 100s, plan: kernel, delete: true}
expect: {runs: 4, maxAtOnce: 1, waits: [kernel has the turn, kernel was deleted]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: take-turns, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: one-at-a-time}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: firmware}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/firmware}
  prepare: {image: example.org/firmware}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: kernel}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/kernel}
