# Plans overlap, never on one node, and every node gets them in the listed order.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 3
expect: {runs: 6, maxAtOnce: 2, within: 5m}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: take-turns, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: one-at-a-time, config: {scope: node}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: in-order, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: sequence, config: {order: [os, kubelet], scope: node}}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: kubelet}
spec:
  version: v1
  concurrency: 3
  nodeSelector: {}
  upgrade: {image: example.org/kubelet}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
