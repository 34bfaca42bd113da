# A node fails in the first night. The next firing waits until it has been tried again, and does not run it twice.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes: [{name: node, count: 2}]
until: 3d
controller: {backoffLimit: 0}
jobs: [{node: node-2, fails: no space left, times: 1}]
events: [{at: 2d, node: node-2, annotations: {usher.upgrade.cattle.io/retry: os}}]
expect: {runs: 6}
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 2
  nodeSelector: {}
  upgrade: {image: example.org/os}
  schedule: {cron: "0 2 * * *", timeZone: Europe/Berlin}
