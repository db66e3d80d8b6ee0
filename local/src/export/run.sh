#!/bin/sh
# Written by `inquest export`. It runs every test in its directory, and prints the results as TAP.
# Usage: sh run.sh PROGRAM
set -u

if [ $# -ne 1 ] || [ ! -f "$1" ] || [ ! -x "$1" ]; then
    echo "usage: sh $0 PROGRAM, where PROGRAM is the path of an executable" >&2
    exit 2
fi
count=0
failed=0
for test in "$(dirname "$0")"/*.sh; do
    name=${test##*/}
    # Skip any other scripts in this directory.
    if [ "$name" = "${0##*/}" ] || ! head -n 2 "$test" | grep -q 'Written by .inquest export.\. A regression'; then
        continue
    fi
    count=$((count + 1))
    if output=$(sh "$test" "$1" 2>&1); then
        printf 'ok %d - %s\n' "$count" "$name"
    elif [ $? -eq 2 ]; then
        printf 'Bail out! %s\n' "$output"
        exit 2
    else
        failed=$((failed + 1))
        printf 'not ok %d - %s\n' "$count" "$name"
        printf '%s\n' "$output" | LC_ALL=C tr -c '\n -~' '?' | sed 's/^/# /'
    fi
done
echo "1..$count"
echo "# $failed of $count tests failed"
[ "$count" -gt 0 ] && [ "$failed" -eq 0 ]
