name: ci
on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container: golang:1.27-bookworm
    steps:
      - uses: actions/checkout@v6
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run

  example:
    strategy:
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with:
          go-version: stable
      - run: go run ./cmd/gpurun -C testdata/example --targets=cpu

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [check, example]
    runs-on: ubuntu-latest
    # The build machine's glibc decides where the binaries run. Built on Debian 12, they need 2.34.
    container: golang:1.27-bookworm
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - run: git config --global --add safe.directory "$PWD"
      - run: apt-get update && apt-get install -y gcc-aarch64-linux-gnu libc6-dev-arm64-cross
      - uses: goreleaser/goreleaser-action@v7
        with:
          version: v2.20.7
          args: release --clean
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
