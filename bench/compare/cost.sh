#!/usr/bin/env bash
# Usage: bench/compare/cost.sh sample|trace|run
# Records a fixed piece of work with this checkout's gem, and reports on it: what costs.yml holds against a threshold.
set -euo pipefail
# Those of the corkscrews that measures this one would load a second gem.
unset RUBYOPT RUBYLIB CORKSCREWS_SESSION
file=$(mktemp -d)/cost.cork
trap 'rm -rf "$(dirname "$file")"' EXIT
flags=(--quiet --output "$file")
[ "$1" != run ] || flags+=(--replay-only)

bin/exec corkscrews "$1" "${flags[@]}" -- ruby -ryaml -e '100.times { YAML.load(YAML.dump(Array.new(200, &:to_s))) }'
bin/exec corkscrews report "$file" >/dev/null
