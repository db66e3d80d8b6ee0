# Functions that start etcd, kube-apiserver and the controllers in the current directory.
# The script that sources this file must stop these processes.
# shellcheck shell=bash

step() { echo "[$SECONDS s] $*"; }

# Usage: await SECONDS COMMAND...   Retries the command until it succeeds or the time is up.
await() {
    local end=$((SECONDS + $1))
    shift
    until "$@" >await.log 2>&1; do
        if ((SECONDS > end)); then
            echo "Timed out waiting for this command to succeed: $*" >&2
            cat await.log >&2
            return 1
        fi
        sleep 1
    done
}

# Usage: start_control_plane ADDRESS [FLAG_OF_THE_API_SERVER...]
start_control_plane() {
    local address=$1 token
    shift
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >tokens.csv
    openssl genrsa -out accounts.key 2048 2>/dev/null
    etcd --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates --token-auth-file tokens.csv \
        --advertise-address "$address" --service-cluster-ip-range 10.96.0.0/24 --authorization-mode RBAC \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
        --service-account-issuer https://cluster.invalid --endpoint-reconciler-type none "$@" >apiserver.log 2>&1 &
    export KUBECONFIG=$PWD/kubeconfig HOME=$PWD
    {
        kubectl config set-cluster test --server https://127.0.0.1:6443 --insecure-skip-tls-verify
        kubectl config set-credentials admin --token "$token"
        kubectl config set-context test --cluster test --user admin --namespace inquest
        kubectl config use-context test
    } >/dev/null
    await 180 kubectl get --raw /readyz
    kubectl create namespace inquest
    kubectl label namespace inquest pod-security.kubernetes.io/{enforce,warn}=restricted
}

start_controllers() {
    kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 --root-ca-file certificates/apiserver.crt \
        --flex-volume-plugin-dir "$PWD/volume-plugins" --service-account-private-key-file accounts.key >controllers.log 2>&1 &
    kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 >scheduler.log 2>&1 &
}
