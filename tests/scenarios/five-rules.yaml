# Turns, finish-first, settle, a rerun and lanes, all on one cluster.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: app, count: 3, labels: {pool: app, zone: [a, b, c]}}
  - {name: db, count: 3, labels: {pool: db, zone: [a, b, c]}}
events:
  - {at: 90s, plan: os, spec: {version: v2}}
  - {at: 1h, plan: ssh-keys, annotations: {usher.upgrade.cattle.io/run: again}}
expect: {runs: 24, maxAtOnce: 2, waits: [has the turn, v2 waits for v1, must stay so, goes first]}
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
apiVersion: v1
kind: ConfigMap
metadata: {name: calm, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: settle, config: {for: 2m}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: zones, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: lanes, config: {laneLabel: pool, groupLabel: zone}}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v1
  concurrency: 4
  nodeSelector: {}
  upgrade: {image: example.org/os}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: ssh-keys}
spec:
  version: v1
  concurrency: 4
  nodeSelector: {}
  upgrade: {image: example.org/ssh-keys}
