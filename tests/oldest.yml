name: usher-oldest
channels: [conda-forge, nodefaults]
dependencies:
  - kubernetes-server=1.25.3
