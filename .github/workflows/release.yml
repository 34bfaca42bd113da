# A tag such as v0.1.0 publishes an image and a binary for amd64 and arm64, under the repository's own name.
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

  build:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the image, and check that it runs and is the tag's version
        run: |
          docker build --file deploy/Dockerfile --tag usher .
          test "$(docker run --rm --read-only usher --version)" = "usher ${GITHUB_REF_NAME#v}"
      - name: Take the binary from the image
        run: |
          docker cp "$(docker create usher):/usr/local/bin/usher" usher
          tar --create --gzip --file "usher-linux-$ARCH.tar.gz" usher
      - uses: actions/upload-artifact@v4
        with:
          name: usher-${{ matrix.arch }}
          path: usher-linux-*.tar.gz
      - name: Push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker tag usher "$image"
          docker push "$image"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Join the two images under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Release the binaries, and the manifest and chart that name the image
        run: |
          name_image="s|localhost/usher|ghcr.io/${GITHUB_REPOSITORY,,}|"
          sed "$name_image" deploy/usher.yaml >dist/usher.yaml
          sed --in-place -e "$name_image" -e '/# No image is published/d' deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          cp deploy/rancher.yaml dist
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
