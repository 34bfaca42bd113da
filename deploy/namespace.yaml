apiVersion: v1
kind: Namespace
metadata:
  name: system-upgrade
  labels:
    # A Plan's Jobs are privileged, and mount the node's root.
    pod-security.kubernetes.io/enforce: privileged
