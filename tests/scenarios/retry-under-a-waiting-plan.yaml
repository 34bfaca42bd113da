# The cordon of a failed Plan keeps away the pod that another Plan waits for. Its retry goes ahead, and frees both.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 1
workloads:
  - {name: db, kind: StatefulSet, replicas: 1}
jobs:
  - {plan: firmware, fails: disk full, times: 1}
controller: {backoffLimit: 0}
events:
  - {at: 20m, node: node-1, annotations: {usher.upgrade.cattle.io/retry: firmware}}
expect: {order: [firmware/node-1, os/node-1, firmware/node-1], waits: [StatefulSet default/db has 0 of 1 ready]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: firmware}
spec: {version: v2, concurrency: 1, nodeSelector: {}, upgrade: {image: example.org/firmware}, cordon: true}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec: {version: v2, concurrency: 1, nodeSelector: {}, upgrade: {image: example.org/os}, drain: {}}
