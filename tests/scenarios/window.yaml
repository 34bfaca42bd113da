# It starts on a Monday, and the window opens on Saturday.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: 2
expect: {atLeast: 4d}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 1
  nodeSelector: {}
  upgrade: {image: example.org/os}
  window: {days: [saturday], startTime: "02:00", endTime: "04:00", timeZone: Europe/Berlin}
