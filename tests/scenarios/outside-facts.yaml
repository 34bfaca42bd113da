# The channel moves in mid-rollout, an error rate closes the gate, and each version needs an approval.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
channels: {os: v2}
reads: {errors: 0}
events:
  - {at: 1m, plan: os, annotations: {usher.upgrade.cattle.io/approve: $(LATEST_HASH)}}
  - {at: 90s, reads: {errors: 4}}
  - {at: 5m, reads: {errors: 0}}
  - {at: 5m30s, channels: {os: v3}}
  - {at: 1h, plan: os, annotations: {usher.upgrade.cattle.io/approve: $(LATEST_HASH)}}
expect: {runs: 4, waits: [errors, approv]}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  channel: https://example.org/stable
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sign-off
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: approval
    config: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: steady
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: finish-first
    config: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: health
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: gate
    config:
      delay: 0s
      prometheus: {url: "http://prometheus.monitoring:9090"}
      checks: [{name: errors, query: "sum(rate(errors_total[5m]))", require: {value: 0}}]
