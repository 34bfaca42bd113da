# A version that fails is replaced at once, and a healthy one only by an override.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 3
controller: {backoffLimit: 0}
jobs:
  - {version: v1, fails: no such package}
events:
  - {at: 30s, plan: os, spec: {version: v2}}
  - {at: 90s, plan: os, spec: {version: v3}}
  - {at: 150s, plan: os, annotations: {usher.upgrade.cattle.io/override: v3}}
expect: {runs: 6, waits: [v2 waits for v1, v3 waits for v2]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: finish-first, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: finish-first}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
