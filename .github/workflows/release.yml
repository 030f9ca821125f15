name: Release gems

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gems:
    runs-on: ubuntu-24.04
    # Debian has the Ruby for Arm, and qemu.
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: apt-get update -qq && rustup component add clippy rustfmt
      - run: bin/exec rake test
      - name: Build each precompiled gem, and check it with no compiler on the path
        run: bin/exec rake gem:native
      - run: bin/exec gem build corkscrews.gemspec --output "pkg/corkscrews-$(bin/exec corkscrews --version | cut -d' ' -f2).gem"
      - uses: actions/upload-artifact@v4
        with:
          name: gems
          path: pkg/*.gem
          if-no-files-found: error
