# shellcheck shell=bash
# Shared by the set-up scripts: where dependencies live, and how to become root.

USUAL_DEPS=${XDG_CACHE_HOME:-${HOME:-}/.cache}/rocshim
DEPS=${DEPS:-$USUAL_DEPS}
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

# Set-up replaces what it finds in $DEPS, and other tools export that name too. So it takes only a folder of its own.
# The tests preload libraries from there, and HIP 6 cannot start a program whose path has a space.
claim_deps() {
    local mark=$DEPS/rocshim-deps problem=
    if [[ $DEPS != /* || $DEPS = *[[:space:]:]* ]]; then
        problem="must be an absolute path without spaces or colons"
    elif [[ ! $DEPS -ef $USUAL_DEPS && ! -f $mark && -e $DEPS && -n $(ls -A "$DEPS") ]]; then
        problem="holds files that set-up did not put there"
    fi
    if [ -n "$problem" ]; then
        echo "rocshim set-up: the folder for dependencies, '$DEPS', $problem. Name a new one with DEPS=FOLDER" >&2
        return 2
    fi
    mkdir -p "$DEPS"
    [ -f "$mark" ] || touch "$mark"
}

# test_support MODULE ARGUMENT...: runs a module of tests/support, from any folder.
test_support() {
    local start='import runpy, sys; sys.path[0] = sys.argv.pop(1); runpy.run_module(sys.argv.pop(1), None, "__main__")'
    DEPS=$DEPS "$DEPS/venv/bin/python" -c "$start" "$(dirname "$SCRIPTS")" "tests.support.$1" "${@:2}"
}

# preloadable FOLDER: prints a name for it that LD_PRELOAD can hold.
preloadable() {
    if [[ $1 = *[\ :]* ]]; then test_support paths "$1"; else echo "$1"; fi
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

# sid_pip_install VENV PACKAGE...: pip in the root reaches the index with the host's certificates.
sid_pip_install() {
    local certificates=/etc/ssl/certs/ca-certificates.crt
    as_root cp "$certificates" "$DEPS/sid$certificates"
    "$SCRIPTS/in-sid" PIP_CERT="$certificates" PIP_FIND_LINKS= "$1/bin/pip" -q install "${@:2}"
}
