name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      options: --shm-size 1g --cap-add SYS_PTRACE # For the ranks' shared memory, and for gdb.
    timeout-minutes: 90
    steps:
      - run: apt-get update -qq && apt-get install -qq --yes ca-certificates git make
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/einforge-tidy
          key: build-${{ github.sha }}
          restore-keys: build-
      - run: make test
