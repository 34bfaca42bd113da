# A hold stops a zone and those after it, and the other lane goes on.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: app, count: 3, labels: {pool: app, zone: [a, b, c]}}
  - {name: db, count: 3, labels: {pool: db, zone: [a, b, c]}}
expect: {outcome: stuck, order: [app-1, db-1, app-2, app-3], waits: [db/b is on hold]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: zones, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: lanes, config: {laneLabel: pool, groupLabel: zone, hold: [db/b]}}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v1
  concurrency: 4
  nodeSelector: {}
  upgrade: {image: example.org/os}
