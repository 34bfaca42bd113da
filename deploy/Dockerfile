# From the root of the checkout: docker build -f deploy/Dockerfile -t localhost/usher:0.1.0 .
FROM rust:1.96-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin usher

# The C library and certificate authorities, and no shell. Its Debian release must be the builder's.
FROM gcr.io/distroless/cc-debian12
COPY --from=build /src/target/release/usher /usr/local/bin/usher
USER 65534:65534
ENTRYPOINT ["/usr/local/bin/usher"]
