# Tests every change. A tag vX.Y.Z also publishes static binaries and images, under this
# repository's own name.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - name: Install the Rust of Cargo.toml
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - uses: Swatinem/rust-cache@v2
      - name: Let the tests make network namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  build:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - name: Build and try both images
        run: |
          docker build --target sidecar --tag sidecar .
          docker build --target repo-server --tag repo-server .
          docker run --rm --read-only --tmpfs /tmp --env TIPHYS_CACHE_DIR=/tmp/cache sidecar check
          docker run --rm --entrypoint helm repo-server version
          test "$(docker run --rm sidecar --version)" = "tiphys ${GITHUB_REF_NAME#v}"
      - name: Pack the binary
        run: |
          docker cp "$(docker create sidecar):/usr/local/bin/tiphys" .
          mkdir completions dist
          for shell in bash zsh fish; do ./tiphys completions "$shell" >"completions/tiphys.$shell"; done
          tar --create --gzip --file "dist/tiphys-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" \
            tiphys completions plugin.yaml LICENSE README.md
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist
      - name: Push the images
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          image=ghcr.io/${GITHUB_REPOSITORY,,} tag=${GITHUB_REF_NAME#v}-$ARCH
          docker tag sidecar "$image:$tag"
          docker tag repo-server "$image-repo-server:$tag"
          docker push "$image:$tag"
          docker push "$image-repo-server:$tag"

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: "a*64"
          merge-multiple: true
      - name: Join the architectures
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for name in "ghcr.io/${GITHUB_REPOSITORY,,}"{,-repo-server}; do
            image=$name:${GITHUB_REF_NAME#v}
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
            digest=$(docker buildx imagetools inspect "$image" --format '{{json .Manifest}}' | jq -r .digest)
            echo "$image@$digest" >>images.txt
          done
      - name: Publish
        run: |
          sha256sum -- *.tar.gz images.txt >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes \
            ./*.tar.gz images.txt SHA256SUMS
