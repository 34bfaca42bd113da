# The picture in the README: usher simulate timeline.yaml --svg timeline.svg
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: server, count: 3, labels: {role: server, zone: a}}
  - {name: db, count: 3, labels: {role: agent, pool: db, zone: [a, b, c]}}
  - {name: app, count: 6, labels: {role: agent, pool: app, zone: [a, b, c]}}
jobs:
  - {takes: 2m}
  - {node: app-2, takes: 4m}
workloads:
  - {name: postgres, kind: StatefulSet, nodes: [db-1, db-2, db-3], readyAfter: 3m, stopsAfter: 45s}
  - {name: web, replicas: 6, nodeSelector: pool=app, stopsAfter: 30s}
expect: {runs: 12}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: k3s-server}
spec:
  version: v1.34.1+k3s1
  concurrency: 1
  nodeSelector: {matchLabels: {role: server}}
  upgrade: {image: example.org/k3s-server}
  cordon: true
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: k3s-agent}
spec:
  version: v1.34.1+k3s1
  concurrency: 3
  nodeSelector: {matchLabels: {role: agent}}
  upgrade: {image: example.org/k3s-agent}
  prepare: {image: example.org/k3s-upgrade, args: [prepare, k3s-server]}
  drain: {force: true}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: calm
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: settle
    config: {for: 2m}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: zones
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: lanes
    config: {laneLabel: pool, groupLabel: zone}
    plans: [k3s-agent]
