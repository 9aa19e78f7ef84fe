name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Use the oldest Rust that Cargo.toml allows
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/restamp
            ~/.cargo/registry
            target
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock', 'Cargo.toml', 'tests/kit/tools.sh') }}
      - run: bash .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      matrix:
        architecture: [amd64, arm64]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-buildx-action@v3
      - name: Build the image's files
        env:
          ARCHITECTURE: ${{ matrix.architecture }}
        run: docker buildx build --platform "linux/$ARCHITECTURE" --output "type=local,dest=$RUNNER_TEMP/image" .
      - name: Check that it is static and under 20 MB
        run: |
          file "$RUNNER_TEMP/image/restamp" | grep -E 'static(ally|-pie) linked'
          test "$(du --summarize --bytes "$RUNNER_TEMP/image" | cut -f1)" -lt 20000000
