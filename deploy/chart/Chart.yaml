apiVersion: v2
name: usher
description: A Kubernetes node-upgrade controller whose decisions are made by sandboxed WASM policies
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
