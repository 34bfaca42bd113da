# The budget lets one pod go at a time, and the first finds no other node with room. So the second waits for a new node.
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec: {version: v2, concurrency: 1, nodeSelector: {}, drain: {}, upgrade: {image: os}}
---
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: large, allocatable: {cpu: 8}}
  - {name: small, count: 2, allocatable: {cpu: 2}}
workloads:
  - {name: db, replicas: 2, requests: {cpu: 2500m}, maxUnavailable: 1}
events:
  - {at: 5m, apply: {apiVersion: v1, kind: Node, metadata: {name: new}, status: {allocatable: {cpu: 8}}}}
expect: {waits: [budget default/db], atLeast: 5m}
