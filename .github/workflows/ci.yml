name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade test builds the released commit.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          # go.mod names the oldest Go that builds the project, which lacks later fixes.
          go-version: 1.26.x
          check-latest: true
          cache-dependency-path: "**/go.sum"
      # Without micromamba, the lab builds Kubernetes from source.
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/unmoor
          key: lab-${{ runner.arch }}-${{ hashFiles('test/lab/binaries/binaries.go', 'test/*/go.sum', 'make/check.mk') }}
      - run: .ci/run
