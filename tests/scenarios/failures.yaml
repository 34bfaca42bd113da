# A failed node is retried with back-off and then skipped. The next one stops the rollout.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 4
controller: {backoffLimit: 0}
jobs:
  - {fails: disk full}
expect: {outcome: failed, runs: 6}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: failures, labels: {usher.upgrade.cattle.io/policy: "true"}}
data:
  policy.yaml: |
    {stock: failures, config: {retries: 2, backoff: 5m, skip: 25%}}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v1
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
