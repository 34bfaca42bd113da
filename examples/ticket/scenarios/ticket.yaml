# One node has a ticket at once, and one that the desk cannot answer for holds no other.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
nodes:
  - {name: node, count: 3}
reads:
  tickets: []
  https://desk.example.com/tickets?plan=os&version=v2&node=node-2: {error: the desk is down}
  https://desk.example.com/tickets?plan=os&version=v2&node=node-3: [{state: open}]
events:
  - {at: 1h, reads: {tickets: [{state: open}]}}
  - at: 2h
    reads:
      https://desk.example.com/tickets?plan=os&version=v2&node=node-2: [{state: open}]
expect:
  runs: 3
  maxAtOnce: 1
  atLeast: 2h
  within: 2h5m
  waits: [it has no open change ticket, the desk is down]
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: os}
spec:
  version: v2
  concurrency: 4
  nodeSelector: {}
  upgrade: {image: example/os}
