# Two pools go side by side and zone by zone. A failed zone gets the mended version first.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: app, count: 3, labels: {pool: app, zone: [a, b, c]}}
  - {name: db, count: 3, labels: {pool: db, zone: [a, b, c]}}
controller: {backoffLimit: 0}
jobs:
  - {node: db-2, version: v1, fails: bad kernel}
events:
  - {at: 10m, plan: os, spec: {version: v2}}
expect: {runs: 11, maxAtOnce: 2, waits: [db/b goes first]}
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
