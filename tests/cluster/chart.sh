# A scenario for on-node. It runs investigations in Jobs, and sends a steady flow of reports during an upgrade and
# several failures.
# shellcheck shell=bash

has_no_jobs() { [ -z "$(kubectl get jobs,pods --selector app.kubernetes.io/name=inquest-job --output name)" ]; }
await_pods() { await 300 kubectl wait --for condition=Ready pod/inquest-{ingest-{0,1},{bucket,symex,localize,commitsearch,console}-0,nats-{0,1,2}}; }
# Usage: has_found PROGRAM TEXT   Succeeds if the program's newest investigation contains the text.
has_found() { answers "$2" investigations show "$(first_id investigations "$1")" >/dev/null; }
# Usage: await_verdict PROGRAM COMMIT
await_verdict() {
    await 300 has_found "$1" STATE_VERIFIED
    has_found "$1" "\"culprit\":{[^}]*$2"
}

step "Running helm test"
helm test inquest --logs >helm-test.log

step "Investigating a Python service in its own image"
start_service service@1.1
order '[]' 500
await_verdict service "$(cat service-culprit)"
has_found service '"testFile":"test_'
await 60 has_no_jobs

step "Investigating a C program in the worker image"
inquest report - --program ledger --version v1.1 <demo/crash.txt
await_verdict ledger "$(git -C demo/ledger log --format=%H --grep 'Make entries easier to find')"
web=$(kubectl get service inquest-web --output 'jsonpath={.spec.clusterIP}')
kubectl exec inquest-ingest-0 -- bash -c "exec 3<>/dev/tcp/$web/7421; printf 'GET /sign-in HTTP/1.0\r\n\r\n' >&3; cat <&3" | grep -c 'Sign in'

step "Naming an image that the node does not have"
inquest builds register --program service --version 1.1 --commit 1.1 --image localhost/missing:test </dev/null >/dev/null
inquest investigations open "$(first_id buckets service)" </dev/null >/dev/null
await 120 has_found service 'ErrImageNeverPull: Container image'

step "Upgrading under a steady flow of reports"
start_service steady@1
until [ -e stop ]; do order '[]' 500 && echo && sleep 0.2; done >failures.txt &
customer=$!
await 120 answers ZeroDivisionError buckets list --program steady
# These two changes replace every pod, as a new image would.
deploy --set settings.budget=90s --set nats.resources.requests.cpu=20m

step "Evicting a pod of ingest and one of NATS, as a drain does"
for pod in inquest-ingest-1 inquest-nats-1; do
    echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "'$pod'"}}' >"$pod.json"
    await 60 kubectl create --raw "/api/v1/namespaces/inquest/pods/$pod/eviction" --filename "$pod.json"
done
await 120 kubectl wait --for condition=Ready=false pod/inquest-nats-1
await_pods

step "Killing the NATS server that leads the report queue, and deleting its data"
nats=$(kubectl get pod inquest-nats-0 --output 'jsonpath={.status.podIP}')
leader=$(curl --silent --noproxy '*' "http://$nats:8222/jsz?streams=true" | tr -d ' \n' | grep -oP '"name":"INQUEST_WORK".*?"leader":"\K[^"]*' | head --lines 1)
volume=$(kubectl get pvc "data-$leader" --output 'jsonpath={.spec.volumeName}')
container=$(kubectl get pod "$leader" --output 'jsonpath={.status.containerStatuses[0].containerID}')
ctr --namespace k8s.io tasks kill --signal SIGSTOP "${container#*//}"
rm -rf "volumes/${volume:?}"/*
ctr --namespace k8s.io tasks kill --signal SIGKILL "${container#*//}"
await 120 kubectl wait --for 'jsonpath={.status.containerStatuses[0].restartCount}=1' "pod/$leader"
await_pods

touch stop
wait $customer
sent=$(wc --lines <failures.txt)
step "Counting the $sent reports that were sent"
await 120 answers "\"count\":$sent," buckets list --program steady

step "Deleting every pod"
# kubectl's own wait can hang when a pod is recreated under the same name, so this waits for the old ids to disappear.
pod_ids() { kubectl get pods --output 'jsonpath={range .items[*]}{.metadata.uid}{"\n"}{end}'; }
are_replaced() { pod_ids >new-pods.txt && ! grep --quiet --fixed-strings --file old-pods.txt new-pods.txt; }
pod_ids >old-pods.txt
kubectl delete pods --all --wait=false >/dev/null
await 300 are_replaced
await_pods
inquest report - --program ledger --version v1.1 <demo/crash.txt
await 120 answers '"count":2,' buckets list --program ledger
await 60 inquest doctor server </dev/null
step "The chart works on a real node."
