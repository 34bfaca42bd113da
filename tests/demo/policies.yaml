apiVersion: v1
kind: ConfigMap
metadata:
  name: take-turns
  namespace: system-upgrade
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: one-at-a-time
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: finish-first
  namespace: system-upgrade
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: finish-first
    config: {edits: refuse}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: calm
  namespace: system-upgrade
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: settle
    plans: [os]
    config: {for: 3s}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: zones
  namespace: system-upgrade
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: lanes
    config: {laneLabel: pool, groupLabel: topology.kubernetes.io/zone}
