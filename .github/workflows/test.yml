name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    # The tests unpack Debian's Rails, Puma and Sidekiq.
    container: rust:1-bookworm
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        ruby: ["3.3", "3.4", "4.0"]
    env:
      CORKSCREWS_RUBY: ${{ matrix.ruby }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: apt-get update -qq && rustup component add clippy rustfmt
      - if: matrix.ruby == '3.4'
        run: .ci/run
      - if: matrix.ruby != '3.4'
        run: bin/exec rake test:ruby test:portable

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        ruby: ["3.3", "3.4", "4.0"]
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: ${{ matrix.ruby }}
      - run: rustup component add clippy
      - run: bin/exec rake test:rust test:macos
      - run: bin/exec rake test:portable MODES=all
      # The others read /proc, or take Debian's packages.
      - run: bin/exec rake test:ruby TEST='test/{causal,cli,gc,hazards,install,libraries,memory,sample,tacho,trace}_test.rb'
