# The manifest that `usher policy test` and `usher policy install` give the module. Every key is optional.
#
# plans: [os, k3s-*]
# config:
#   rackLabel: topology.kubernetes.io/zone
