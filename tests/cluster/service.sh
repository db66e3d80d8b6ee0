# Creates a git history for the Python service in service/.
# shellcheck shell=bash

# Usage: make_service_repository SOURCE DIRECTORY
# Creates a repository with the tags 1.0 and 1.1, and prints the commit that introduces the bug.
make_service_repository() {
    cp -r "$1" "$2"
    (
        cd "$2" || exit
        commit() { git add --all && git -c user.name=test -c user.email=test@example.com commit --quiet --message "$1"; }
        note() { for number in "$@"; do echo "Note $number" >>README && commit "Add note $number"; done; }
        git init --quiet
        sed -i 's/^    total = /    if not weights:\n        return "free"\n&/' shop/shipping.py
        commit "Price shipping" && git tag 1.0
        note 1 2 3 4
        cp "$1/shop/shipping.py" shop
        commit "Simplify the price"
        git rev-parse HEAD
        note 5 6 7 8
        git tag 1.1
    )
}
