# os is edited before drivers is, so its new version goes first, though it was deferred.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
events:
  - {at: 30s, plan: os, spec: {version: v2}}
  - {at: 40s, plan: drivers, spec: {version: v2, concurrency: 1}}
expect: {order: [os/node-2, os/node-1, os/node-2, os/node-1, drivers/node-1, drivers/node-2]}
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
