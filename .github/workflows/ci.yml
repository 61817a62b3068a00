name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch: # Also tests the package.

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      XDG_CACHE_HOME: /home/runner/.cache
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/troupe/ccache
            ~/.cache/troupe/tidy
          key: results-${{ github.sha }}
          restore-keys: results-
      # As root, without which the tests of a full disk and of network partitions skip.
      - run: sudo --preserve-env=XDG_CACHE_HOME .ci/run
      - if: github.event_name == 'workflow_dispatch'
        run: sudo --preserve-env=XDG_CACHE_HOME ./dev test-package
      - name: Let the cache be saved
        run: sudo chown --recursive "$USER" "$XDG_CACHE_HOME"
