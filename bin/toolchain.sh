# shellcheck shell=bash
# Finds, or installs, what building the gem takes. Sourced by bin/exec.

tools=${CORKSCREWS_TOOLS:-${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/corkscrews}

say() { echo "bin/exec: $*" >&2; }
fail() { say "$*"; exit 1; }

# Runs an installer, one at a time, with no way to take the command's input or output.
install_alone() {
  mkdir -p "$tools"
  # macOS has no flock.
  command -v flock >/dev/null && set -- flock "$tools/lock" "$@"
  "$@" </dev/null >&2
}

# Sets ruby, series and compiler if $1 is a CRuby of the wanted series, or of any whose structures are known.
accept_ruby() {
  local facts
  facts=$(RUBYOPT='' "$1" --disable-gems -rrbconfig -e '
    exit 1 unless RUBY_ENGINE == "ruby" && RUBY_VERSION.start_with?("3.3.", "3.4.", "4.0.")
    print RUBY_VERSION[/\d+\.\d+/], " ", RbConfig::CONFIG["CC"].split.first, " ", RbConfig.ruby
  ' 2>/dev/null </dev/null) || return 1
  read -r series compiler ruby <<<"$facts"
  [ "$series" = "${CORKSCREWS_RUBY:-$series}" ]
}

choose_ruby() {
  local wanted=${CORKSCREWS_RUBY:-3.4}
  case "$wanted" in
    3.3 | 3.4 | 4.0) ;;
    *) say "CORKSCREWS_RUBY must be 3.3, 3.4 or 4.0, not '$wanted'"; exit 2 ;;
  esac
  accept_ruby ruby && return
  local prefix="$tools/ruby-$wanted"
  if ! accept_ruby "$prefix/bin/ruby"; then
    command -v micromamba >/dev/null ||
      fail "install Ruby $wanted and put it on PATH, or install micromamba and this will fetch it"
    say "installing Ruby $wanted in $prefix"
    # shellcheck disable=SC2016
    install_alone sh -c '[ -x "$1/bin/ruby" ] || micromamba create -q -y -p "$1" -c conda-forge "ruby=$2"' \
      sh "$prefix" "$wanted" || fail "micromamba could not install Ruby $wanted"
    # This file sends installed gems where Ruby does not look for them, whatever GEM_HOME says.
    rm -f "$prefix/etc/gemrc"
    accept_ruby "$prefix/bin/ruby" || fail "the Ruby in $prefix does not run: delete it and try again"
  fi
  export PATH="$prefix/bin:$PATH"
}

# rb-sys reads Ruby's headers with libclang. Versions before 16 fail on those of Ruby 3.4.
locate_libclang() {
  local library
  for library in /usr/lib{,64}/llvm{-,,/}{2[0-9],1[6-9]}/lib*/libclang.so* \
    /usr/lib{,64}/libclang.so.{2[0-9],1[6-9]}*; do
    [ -e "$library" ] && export LIBCLANG_PATH=${library%/*} && return
  done
  return 1
}

find_libclang() {
  # rb-sys finds the one that comes with Apple's compiler.
  [[ $OSTYPE == darwin* ]] && return
  [ -n "${LIBCLANG_PATH:-}" ] || locate_libclang && return
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    say "installing libclang"
    DEBIAN_FRONTEND=noninteractive install_alone sh -c \
      'apt-get update -qq; apt-get install -y -qq --no-install-recommends libclang-19-dev >/dev/null' || true
  fi
  locate_libclang ||
    fail "install libclang 16 or later (Debian and Ubuntu: libclang-19-dev), or set LIBCLANG_PATH to its folder"
}

# conda-forge's Rubies name a C compiler that they do not bring, and `gem install` links with it.
alias_compiler() {
  command -v "$compiler" >/dev/null && return
  local link="$tools/compiler/${compiler##*/}" cc
  if [ ! -x "$link" ]; then
    cc=$(command -v cc || command -v gcc) || fail "install a C compiler (Debian and Ubuntu: build-essential)"
    mkdir -p "${link%/*}" && ln -sf "$cc" "$link"
  fi
  export PATH="$PATH:${link%/*}"
}
