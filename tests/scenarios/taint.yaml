# A node that the Job cannot run on is named, and left alone.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: open}
  - {name: guarded, taints: ["CriticalAddonsOnly=true:NoExecute"]}
expect: {outcome: stuck, order: [open], waits: [CriticalAddonsOnly]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
  cordon: true
