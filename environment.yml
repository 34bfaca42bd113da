name: usher
channels: [conda-forge, nodefaults]
dependencies:
  - rust=1.96.0
  - rust-std-wasm32-unknown-unknown=1.96.0
  - cargo-nextest
  - etcd=3.4.16
  - kubernetes-server=1.34.3
  - kubernetes-client=1.34.3
  - kubernetes-node=1.34.3
  - kubernetes-helm
  - kustomize
  - argocd-cli
  - cosign=3.0
  - oras
  - prometheus
  # For the example in C. Later releases bring a runtime library of 49 MB, which it does not need.
  - clang-18
  - clang-format-18
  - lld=18
  - shellcheck
