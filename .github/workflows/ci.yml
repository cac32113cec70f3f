name: CI

on:
  push:
    branches: [main]
  pull_request:
  release:
    types: [published]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    runs-on: ubuntu-22.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --component clippy,rustfmt --target wasm32-wasip2
      - run: .ci/run

  # The end-to-end suite needs Linux, so these run the Rust tests and the main job.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --target wasm32-wasip2
      - run: cargo build --release --locked
      - run: cargo build --release --locked --target wasm32-wasip2 -p echo -p probe -p puppet -p conformance -p notes
      - run: cargo test --release --locked
      - run: python release/main_job.py target/wasm32-wasip2/release/echo.wasm target/release/toolyard

  pack:
    if: github.event_name == 'release'
    needs: [linux, other-systems]
    strategy:
      matrix:
        include:
          - system: ubuntu-22.04
            targets: x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu x86_64-pc-windows-gnu
          - system: macos-latest
            targets: ""
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --target wasm32-wasip2
      - run: make dist DIST_TARGETS="$TARGETS"
        env:
          TARGETS: ${{ matrix.targets }}
      - run: gh release upload "$TAG" target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ github.event.release.tag_name }}
