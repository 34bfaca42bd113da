# On one node too, a version that was deferred keeps its place ahead of a Plan that was edited later.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 1
events:
  - {at: 30s, plan: os, spec: {version: v2}}
  - {at: 40s, plan: drivers, spec: {version: v2, concurrency: 1}}
expect: {order: [os/node-1, os/node-1, drivers/node-1]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: take-turns, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: one-at-a-time}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: finish-first, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: finish-first}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: drivers}
spec:
  version: v1
  concurrency: 0
  nodeSelector: {}
  upgrade: {image: example.org/drivers}
