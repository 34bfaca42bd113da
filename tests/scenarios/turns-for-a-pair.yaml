# The servers are given v2 while the agents have the turn, and another server joins. Nothing gets stuck.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: server, count: 2, labels: {role: server}}
  - {name: agent, count: 3, labels: {role: agent}}
events:
  - {at: 150s, plan: server, spec: {version: v2}}
  - {at: 160s, apply: {apiVersion: v1, kind: Node, metadata: {name: server-3, labels: {kubernetes.io/hostname: server-3, role: server}}}}
  - {at: 20m, plan: agent, spec: {version: v2}}
expect: {runs: 12, waits: [needs server to stay at v1]}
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
metadata: {name: agent}
spec:
  version: v1
  concurrency: 2
  nodeSelector: {matchLabels: {role: agent}}
  upgrade: {image: example.org/agent}
  prepare: {image: example.org/k3s-upgrade, args: [prepare, server]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: server}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {matchLabels: {role: server}}
  upgrade: {image: example.org/server}
