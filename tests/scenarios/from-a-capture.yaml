# A real cluster with a budget that spares no pod, and a pod that nothing manages. The rollout gets stuck on the first
# nodes that it meets, and the others are named all the same.
apiVersion: usher.upgrade.cattle.io/v1
kind: Scenario
capture: ../captures/format-1.json
events:
  - {at: 1s, plan: os, spec: {version: v2}}
controller: {jobDeadline: 0s}
expect: {outcome: stuck, waits: [budget default/keep-db]}
