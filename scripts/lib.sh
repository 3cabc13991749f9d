# shellcheck shell=bash
# Shared by the set-up scripts: where dependencies live, and how to become root.

DEPS=${DEPS:-${XDG_CACHE_HOME:-$HOME/.cache}/rocshim}
SCRIPTS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "rocshim set-up: '$1' needs root, and sudo is not installed" >&2
        return 1
    fi
}

# test_support MODULE ARGUMENT...: runs a module of tests/support, from any folder.
test_support() {
    local start='import runpy, sys; sys.path[0] = sys.argv.pop(1); runpy.run_module(sys.argv.pop(1), None, "__main__")'
    DEPS=$DEPS "$DEPS/venv/bin/python" -c "$start" "$(dirname "$SCRIPTS")" "tests.support.$1" "${@:2}"
}

# once NAME[:VARIANT] INPUT...: runs install_NAME INPUT... unless it has already finished with the same inputs.
once() {
    local name=$1 stamp="$DEPS/done/$1"
    shift
    [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$*" ] && return
    echo "set-up: $name"
    "install_${name%%:*}" "$@"
    mkdir -p "$DEPS/done"
    echo "$*" >"$stamp"
}

sid_install() {
    as_root chroot "$DEPS/sid" apt-get -qq update
    as_root chroot "$DEPS/sid" env DEBIAN_FRONTEND=noninteractive LC_ALL=C \
        apt-get -qq -o Dpkg::Use-Pty=0 install --no-install-recommends "$@" >/dev/null
    as_root chroot "$DEPS/sid" apt-get clean
}
