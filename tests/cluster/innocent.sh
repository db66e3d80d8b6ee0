# A part of check-jobs. It checks that a commit is not blamed when it merely starts to use a faulty file of the image.
# shellcheck shell=bash

# Usage: make_case PROGRAM FILE CODE
# Creates a repository in which one commit starts to read GRAMS from FILE with CODE, and a later commit sets the value
# in FILE to zero. Prints the later commit. Also creates the images PROGRAM-1.0 and PROGRAM-1.1, which contain cart/,
# a copy of libs/common, and a module that is generated from units.txt.
make_case() (
    mkdir -p "$1"/{cart/shop,libs/common} && cd "$1" || exit
    commit() { git add --all && git -c user.name=test -c user.email=test@example.com commit --quiet --message "$1"; }
    release() {
        git tag "$2"
        cp -r cart "${image:?}/$1-$2" && cp -r libs/common "$image/$1-$2"
        echo "GRAMS = $(cat units.txt)" >"$image/$1-$2/shop/generated.py"
    }
    git init --quiet
    touch cart/{main,wsgi,shop/__init__}.py
    echo 500 | tee units.txt >cart/grams.txt
    echo 'GRAMS = 500' | tee libs/common/units.py >cart/shop/cost.py
    printf 'def cost(weight):\n    return weight // GRAMS\n' >>cart/shop/cost.py
    commit "Start" && release "$1" 1.0
    sed -i "1c $3" cart/shop/cost.py && commit "Use the shared unit"
    sed -i s/500/0/ "$2" && commit "Change the unit" && release "$1" 1.1
    git rev-parse HEAD
)

# Usage: expect_verdict PROGRAM TEXT
expect_verdict() {
    inquest builds register --program "$1" --repo "$PWD/$1" --version 1.0 --commit 1.0 >/dev/null
    inquest builds register --program "$1" --version 1.1 --commit 1.1 --image "images.example.com/default/$1-1.1" >/dev/null
    printf '%s\n' 'Traceback (most recent call last):' '  File "/app/shop/cost.py", line 3, in cost' \
        'ZeroDivisionError: integer division or modulo by zero' | inquest report - --program "$1" --version 1.1 >/dev/null
    await 60 answers ZeroDivisionError buckets list --program "$1"
    inquest investigations open "$(inquest buckets list --program "$1" | awk 'NR == 2 { print $1 }')" --watch --json \
        --test 'python3 -c "from shop.cost import cost; cost(5)"' >outcome.json 2>/dev/null || true
    grep --quiet -- "$2" outcome.json || { cat outcome.json >&2 && return 1; }
}

guilty=$(make_case copied libs/common/units.py 'from common.units import GRAMS')
expect_verdict copied "\"culprit\":{[^}]*$guilty"
guilty=$(make_case named cart/grams.txt 'GRAMS = int(open(__import__("os").environ["GRAMS_FILE"]).read())')
expect_verdict named "\"culprit\":{[^}]*$guilty"
make_case generated units.txt 'from shop.generated import GRAMS' >/dev/null
expect_verdict generated 'also the first to need a file that only the image has'
inquest builds register --program generated --version 1.0 --commit 1.0 --image images.example.com/default/generated-1.0 >/dev/null
expect_verdict generated 'but it passes in the image of'
