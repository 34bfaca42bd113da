# Three Plans take turns across a restart of the controller, and a node that joins gets them in the same order.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
events:
  - {at: 90s, controllerDown: 1m}
  - {at: 5m, apply: {apiVersion: v1, kind: Node, metadata: {name: late, labels: {kubernetes.io/hostname: late}}}}
expect: {runs: 9, maxAtOnce: 1, waits: [firmware has the turn, kernel has the turn]}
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
metadata: {name: firmware}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/firmware}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: kernel}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/kernel}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: packages}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/packages}
