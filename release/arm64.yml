name: usher-arm64
channels: [conda-forge, nodefaults]
dependencies:
  - rust=1.96.0
  # conda-forge has no standard library of this Rust for arm64 on amd64, so it is built from source.
  - rust-src=1.96.0
  - gcc_impl_linux-aarch64
  # Linked statically, an older C library cannot look up a host's name.
  - sysroot_linux-aarch64=2.34
  - ca-certificates
  # To run the binary once.
  - qemu-execve-aarch64
