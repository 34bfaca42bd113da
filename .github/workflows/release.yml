# A tag such as v0.2.0 publishes what `make dist` builds for amd64 and arm64, under the repository's own name.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Build, and check that the binary runs and is the tag's version
        run: |
          make dist IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}" ARCHS='amd64 arm64'
          test "$(dist/usher-linux-amd64 --version)" = "usher ${GITHUB_REF_NAME#v}"
      - name: Push the image, and release the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          .tools/bin/oras login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          .tools/bin/oras cp --from-oci-layout "dist/usher-image.tar:$version" "ghcr.io/${GITHUB_REPOSITORY,,}:$version"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
