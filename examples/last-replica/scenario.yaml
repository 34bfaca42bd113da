# The volume db is on node-1 and node-2, and logs on node-3 alone until its other replica is rebuilt.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: node, count: 3}
reads:
  replicas:
    - &db-1 {spec: {volumeName: db, nodeID: node-1, healthyAt: '2030-01-01T00:00:00Z', failedAt: ''}}
    - &db-2 {spec: {volumeName: db, nodeID: node-2, healthyAt: '2030-01-01T00:00:00Z', failedAt: ''}}
    - &logs-3 {spec: {volumeName: logs, nodeID: node-3, healthyAt: '2030-01-01T00:00:00Z', failedAt: ''}}
    - {spec: {volumeName: logs, nodeID: node-1, healthyAt: '2030-01-01T00:00:00Z', failedAt: '2030-01-02T00:00:00Z'}}
events:
  - at: 1h
    reads:
      replicas:
        - *db-1
        - *db-2
        - *logs-3
        - {spec: {volumeName: logs, nodeID: node-1, healthyAt: '2030-01-01T00:00:00Z', failedAt: ''}}
expect:
  runs: 3
  maxAtOnce: 1
  atLeast: 1h
  waits: [it has the last healthy replica of a volume]
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 4
  nodeSelector: {}
  upgrade: {image: example/os}
