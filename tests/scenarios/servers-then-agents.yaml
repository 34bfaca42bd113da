# The agents wait for the servers, and a server's reboot is ridden out.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 4
jobs:
  - {plan: server, reboots: 90s}
expect: {runs: 5, waits: [server]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: server}
spec:
  version: v1.34.1+k3s1
  concurrency: 1
  nodeSelector: {matchLabels: {node-role.kubernetes.io/control-plane: "true"}}
  upgrade: {image: example.org/server}
  cordon: true
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: agent}
spec:
  version: v1.34.1+k3s1
  concurrency: 2
  nodeSelector: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]}
  upgrade: {image: example.org/agent}
  prepare: {image: example.org/k3s-upgrade, args: [prepare, server]}
  drain: {force: true}
