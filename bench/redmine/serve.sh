#!/bin/bash
# Usage: serve.sh FOLDER SECONDS [PREFIX...]      (FOLDER is / when already under inside.sh)
# Starts PostgreSQL on a fresh copy of the database, and Puma under PREFIX; warms up, loads, and stops both.
# With 0 seconds it runs PREFIX alone beside the database.
set -eu
root=${1:?usage: serve.sh FOLDER SECONDS [PREFIX...]} seconds=${2:?SECONDS is missing}; shift 2
[ "$root" = / ] || exec "$(dirname "$0")/inside.sh" "$root" /bench/serve.sh / "$seconds" "$@"

: "${THREADS:=5}" "${WORKERS:=0}" "${WARM:=8}" "${PORT:=17300}" "${DB_PORT:=$((PORT + 1))}"
: "${CONNECTIONS:=$((2 * THREADS * (WORKERS > 0 ? WORKERS : 1)))}"
export THREADS DB_PORT WARM
url=http://127.0.0.1:$PORT
run=$(mktemp -d -p /tmp) && chmod 755 "$run"
db() { runuser -u postgres -- pg_ctl -s -D "$run/db" "$@"; }
stop() {
  if [ -n "${server:-}" ]; then
    kill "$(cat "$run/pid" 2>/dev/null || echo "$server")" 2>/dev/null || true
    wait "$server" || true
  fi
  db -m immediate stop || true
  rm -rf "$run"
}
trap stop EXIT

cp -a /srv/db "$run/db"
db -l "$run/db/log" -o "-h 127.0.0.1 -p $DB_PORT -k $run/db" start
if [ -n "${YJIT:-}" ]; then # Debian's Ruby has no YJIT, so 0 and 1 both swap in conda-forge's libruby
  [ -d /opt/yjit/debian ] || { echo "YJIT needs micromamba on PATH when setup.sh runs" >&2; exit 1; }
  RUBYLIB=${RUBYLIB:+$RUBYLIB:}$(RUBYOPT='' ruby -e 'puts $:.join(":")')
  export RUBYLIB LD_LIBRARY_PATH=/opt/yjit/debian
  [ "$YJIT" = 0 ] || export RUBY_YJIT_ENABLE=1
fi
[ "$seconds" != 0 ] || { "$@"; exit; }
: >/var/log/redmine/default/production.log
"$@" bundle exec puma -s -e production -b "tcp://127.0.0.1:$PORT" -t "$THREADS:$THREADS" -w "$WORKERS" \
  --pidfile "$run/pid" &
server=$!

# Log in as a project member, whose pages have the edit forms that an anonymous visitor's lack.
get() { curl -sf --noproxy '*' -m 120 -b "$run/jar" -c "$run/jar" "$@"; }
until [ -s "$run/pid" ] && get -o "$run/form" "$url/login"; do
  kill -0 "$server" && [ $SECONDS -lt 180 ] || { echo "Puma did not start" >&2; exit 1; }
  sleep 0.3
done
token=$(grep -oP 'name="csrf-token" content="\K[^"]+' "$run/form")
get -o /dev/null --data-urlencode "authenticity_token=$token" -d 'username=user1&password=password1' "$url/login"
cookie=$(awk 'NF == 7 { printf "%s=%s; ", $6, $7 }' "$run/jar")

load() {
  # Puma serves a kept-alive connection many times running, and starves the others.
  ROUTES=/bench/mix.lua wrk -t1 -c"$CONNECTIONS" -d"$1" --timeout 60 -H "Cookie: $cookie" -H "Connection: close" \
    -s /bench/load.lua "$url"
}
[ "$WARM" = 0 ] || load "$WARM" >/dev/null
load "$seconds" | tail -1
