name: usher-amd64
channels: [conda-forge, nodefaults]
dependencies:
  - rust=1.96.0
  - gcc_impl_linux-64
  # Linked statically, an older C library cannot look up a host's name.
  - sysroot_linux-64=2.34
  - ca-certificates
