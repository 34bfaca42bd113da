apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: os
  namespace: system-upgrade
  annotations: {usher.upgrade.cattle.io/requires: "take-turns,finish-first,calm,zones"}
spec:
  version: v1.0.1
  concurrency: 4
  nodeSelector: {}
  serviceAccountName: system-upgrade
  drain: {}
  upgrade: {image: example/os}
---
apiVersion: v1
kind: Secret
metadata: {name: ssh-keys, namespace: system-upgrade}
stringData: {authorized_keys: ssh-ed25519 AAAA-example}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: ssh-keys
  namespace: system-upgrade
  annotations: {usher.upgrade.cattle.io/requires: "take-turns,finish-first,calm,zones"}
spec:
  version: v1
  concurrency: 4
  nodeSelector: {}
  serviceAccountName: system-upgrade
  secrets: [{name: ssh-keys, path: /keys}]
  upgrade: {image: example/keys}
