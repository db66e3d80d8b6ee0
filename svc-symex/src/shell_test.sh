set -eu

if [ $# -ne 1 ] || [ ! -f "$1" ] || [ ! -x "$1" ]; then
    echo "usage: sh $0 PROGRAM, where PROGRAM is the path of an executable" >&2
    exit 2
fi
case $1 in
/*) program=$1 ;;
*) program=$PWD/$1 ;;
esac
work=$(mktemp -d)
running=''
trap 'chmod -R u+rwx "$work"; rm -rf "$work"' EXIT
trap '[ -z "$running" ] || kill -s KILL "$running"; exit 1' HUP INT TERM
mkdir "$work/bin" "$work/env" "$work/run"
export LC_ALL=C

# Generated input can name any file, so the program may write only in its own directory, and has no network.
sandbox() {
    [ "${INQUEST_NO_SANDBOX:-}" != 1 ] || exec "$@"
    exec bwrap --ro-bind / / --dev /dev --proc /proc --bind "$work" "$work" \
        --unshare-all --cap-drop ALL --new-session --die-with-parent -- "$@"
}
if ! (sandbox true) 2>/dev/null; then
    echo "$0 runs generated input, and needs a sandbox: install bubblewrap. In a container or another place" \
        "where the program can do no harm, set INQUEST_NO_SANDBOX=1 instead." >&2
    exit 2
fi

fail() {
    echo "FAIL $0: $1" >&2
    exit 1
}

# run SECONDS STATUS NAME ARG...: runs the program under that name, and sets $status unless it crashes or
# hangs. STATUS is known to come from an exit, though it may look like a signal's.
run() {
    seconds=$1
    known=$2
    shift 2
    ln -s "$program" "$work/bin/$1"
    (
        cd "$work/run"
        ulimit -f 524288 2>/dev/null || :
        export PATH="$work/bin:$PATH" HOME="$work/run" TMPDIR="$work/run"
        # A sanitizer's error must not pass for an exit status of 1.
        export ASAN_OPTIONS="detect_leaks=0:${ASAN_OPTIONS:-}:abort_on_error=1"
        export UBSAN_OPTIONS="${UBSAN_OPTIONS:-}:halt_on_error=1:abort_on_error=1"
        # The test's variables are set inside the sandbox, and for the program alone.
        if [ -n "$(ls "$work/env")" ]; then
            name=$1
            shift
            set -- "$work/bin/$name" "$@"
            for file in "$work"/env/*; do
                value=$(cat "$file" && echo .)
                set -- "${file##*/}=${value%.}" "$@"
            done
            set -- env "$@"
        fi
        sandbox "$@"
    ) <"$work/stdin" >"$work/stdout" 2>"$work/stderr" &
    running=$!
    (
        left=$seconds
        while [ "$left" -gt 0 ]; do
            sleep 1
            left=$((left - 1))
        done
        : >"$work/hang" && kill -s KILL "$running"
    ) </dev/null >/dev/null 2>&1 &
    timer=$!
    status=0
    wait "$running" 2>/dev/null || status=$?
    running=''
    kill -s KILL "$timer" 2>/dev/null || :
    wait "$timer" 2>/dev/null || :
    [ ! -e "$work/hang" ] || fail "the program hangs: it ran for $seconds s"
    [ "$status" -ne "$known" ] || return 0
    if [ "$status" -eq 127 ] && grep 'error while loading shared libraries' "$work/stderr" >&2; then
        fail "the program does not start"
    fi
    [ "$status" -gt 128 ] || return 0
    signal=$(kill -l "$status" 2>/dev/null) || return 0
    case $signal in
    SEGV | BUS | FPE | ILL | TRAP | ABRT | SYS | KILL | XFSZ)
        tail -n 60 "$work/stderr" >&2
        fail "the program crashes with SIG$signal"
        ;;
    esac
}
