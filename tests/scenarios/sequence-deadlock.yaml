# Two sequences contradict each other.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
expect: {outcome: stuck, runs: 0, waits: [deadlock]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ours, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: sequence, config: {order: [firmware, kernel]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: theirs, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: sequence, config: {order: [kernel, firmware]}}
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
