reads:
  - {name: batch, apiVersion: v1, kind: Pod, selector: workload=batch}
config:
  rackLabel: rack
