# Both Plans go to v2 and then to v3 while the servers are still getting v1. Every node gets v1, and then v3.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: server, count: 2, labels: {role: server}}
  - {name: agent, count: 3, labels: {role: agent}}
events:
  - {at: 30s, plan: agent, spec: {version: v2}}
  - {at: 30s, plan: server, spec: {version: v2}}
  - {at: 150s, plan: server, spec: {version: v3}}
  - {at: 150s, plan: agent, spec: {version: v3}}
expect: {runs: 10, waits: [v3 waits for agent to finish v1]}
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
metadata: {name: in-order, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: sequence, config: {order: [server, agent]}}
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
