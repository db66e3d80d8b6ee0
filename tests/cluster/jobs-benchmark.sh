# A scenario for on-node. It measures the time that Jobs add to an investigation, and the time to work through a backlog
# of investigations under a quota.
# shellcheck shell=bash

rounds=3
backlog=200
quota=4

# Usage: time_investigations PROGRAM   Prints how many seconds each round's investigation takes to verify a commit.
time_investigations() {
    local bucket start
    bucket=$(first_id buckets "$1")
    for _ in $(seq $rounds); do
        # Clear the cache, or a server without Jobs would reuse every build of the previous round.
        kubectl exec inquest-symex-0 -- sh -c 'rm -rf /data/cache/symex/*'
        start=$EPOCHREALTIME
        answers STATE_VERIFIED investigations open "$bucket" --watch --seed 1 >/dev/null 2>&1
        awk "BEGIN { printf \" %.1f\", $EPOCHREALTIME - $start }"
    done
    echo
}

inquest report - --program ledger --version v1.1 <demo/crash.txt >/dev/null
start_service service@1.1
order '[]' 500
for program in ledger service; do await 300 answers STATE_VERIFIED investigations list --program $program; done
step "The Python service, in Jobs:$(time_investigations service)"
step "The C program, in Jobs:$(time_investigations ledger)"

kubectl get pods --selector app.kubernetes.io/name=inquest-job --watch --output-watch-events --no-headers >pods.txt &
watcher=$!
start=$SECONDS
for number in $(seq $backlog); do
    printf 'Traceback (most recent call last):\n  File "/elsewhere/part%s.py", line 1, in step%s\nFault%sError: no\n\n' "$number"{,,}
done | inquest report - --program service --version 1.1 >/dev/null
have_ended() { [ "$(inquest investigations list --program service --json </dev/null | grep -o 'no frame of the report is in' | wc -l)" -ge $backlog ] &&
    ! answers STATE_RUNNING investigations list --program service; }
until have_ended >/dev/null; do
    ((SECONDS - start < 1800))
    sleep 10
done
kill $watcher
read -r pods most < <(awk '$1 == "ADDED" { all++; if (++now > most) most = now } $1 == "DELETED" { now-- } END { print all, most }' pods.txt)
step "$backlog investigations ended in $((SECONDS - start)) s. They had $pods pods, and at most $most at once under a quota of $quota."
((most <= quota))

deploy --set jobs.enabled=false
step "The C program, in symex's own pod:$(time_investigations ledger)"
