name: Costs

on: pull_request

permissions:
  contents: read

jobs:
  costs:
    runs-on: ubuntu-24.04
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          # The merge, and the commit that it is merged into.
          fetch-depth: 2
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: apt-get update -qq && git config --global --add safe.directory '*'
      - name: Gate the CPU time of recording a program, and of reporting on it
        shell: bash
        run: |
          status=0
          for mode in sample trace run; do
            echo "## corkscrews $mode" >>"$GITHUB_STEP_SUMMARY"
            bin/exec corkscrews compare --base HEAD^ --together --threshold 2 --pairs 20 --format markdown \
              -- bench/compare/cost.sh "$mode" >>"$GITHUB_STEP_SUMMARY" || status=1
          done
          exit $status
