# cosign 2 stores signatures in another way than cosign 3, and one environment cannot hold both.
name: usher-cosign-2
channels: [conda-forge, nodefaults]
dependencies:
  - cosign=2.6
