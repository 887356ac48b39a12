name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  posix:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap fish socat strace tmux zsh
          # Ubuntu keeps user namespaces from programs that have no AppArmor profile.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - if: runner.os == 'macOS'
        run: brew install fish socat tmux
      - run: tests/run
      - run: tests/run --faults
        if: ${{ !cancelled() }}

  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      # The fixtures are compared byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install --editable . pytest pytest-trio
      - run: grep -v '^#' tests/windows/paths | xargs python -m pytest --quiet
