# The lab is left out: it needs a cgroup v1 host, which hosted runners are not.
name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call: # a tag is checked by release.yaml
permissions:
  contents: read
jobs:
  check:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, demo, dist-check]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # dist-check installs from this clone, and the tests build earlier releases
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/cache@v4
        with:
          path: ~/.cache/nodegate
          key: programs-${{ matrix.target }}-${{ hashFiles('hack/programs/programs.go') }}
      # promtool is unpacked from a package, which stale lists would not find.
      - run: sudo apt-get update -qq
        if: matrix.target == 'test'
      - run: make ${{ matrix.target }}
