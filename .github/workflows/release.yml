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

  mac-gem:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        id: ruby33
        with:
          ruby-version: "3.3"
      - uses: ruby/setup-ruby@v1
        id: ruby34
        with:
          ruby-version: "3.4"
      - uses: ruby/setup-ruby@v1
        id: ruby40
        with:
          ruby-version: "4.0"
      - name: Put each Ruby where bin/exec looks for it
        env:
          RUBY_33: ${{ steps.ruby33.outputs.ruby-prefix }}
          RUBY_34: ${{ steps.ruby34.outputs.ruby-prefix }}
          RUBY_40: ${{ steps.ruby40.outputs.ruby-prefix }}
        run: |
          mkdir -p ~/.cache/corkscrews
          ln -s "$RUBY_33" ~/.cache/corkscrews/ruby-3.3
          ln -s "$RUBY_34" ~/.cache/corkscrews/ruby-3.4
          ln -s "$RUBY_40" ~/.cache/corkscrews/ruby-4.0
      - name: Build the precompiled gem, and check it with no compiler on the path
        run: rake gem:native PROCESSORS=arm64
      - uses: actions/upload-artifact@v4
        with:
          name: mac-gem
          path: pkg/*.gem
          if-no-files-found: error
