# Functions that start a whole Kubernetes node beside the control plane, in the current directory.
# They change mounts and network settings, so call them only inside private Linux namespaces.
# shellcheck shell=bash

node_address=10.0.0.1

prepare_namespaces() {
    mkdir lib
    mount --bind lib /var/lib
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /var/log
    mount --make-rshared /
    hostname node
    ip link set lo up
    ip link add node type veth peer name nowhere
    ip address add $node_address/24 dev node
    ip link set node up
    ip link set nowhere up
    ip route add default via 10.0.0.2
    echo 1 >/proc/sys/net/ipv4/ip_forward
}

# Usage: start_containerd IMAGE_FILE...
start_containerd() {
    mkdir cni
    cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >containerd.toml <<END
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
END
    containerd --config containerd.toml >containerd.log 2>&1 &
    await 60 ctr version
    for image in "$@"; do ctr --namespace k8s.io images import "$image" >/dev/null; done
}

start_node() {
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
failSwapOn: false
evictionHard: {memory.available: 50Mi}
imageGCHighThresholdPercent: 100
volumePluginDir: /var/lib/volume-plugins
clusterDNS: [$node_address]
clusterDomain: cluster.local
resolvConf: ""
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
    cat >Corefile <<END
cluster.local:53 {
    bind $node_address
    kubernetes cluster.local {
        kubeconfig $KUBECONFIG test
    }
}
END
    start_controllers
    kubelet --kubeconfig "$KUBECONFIG" --config kubelet.yaml --node-ip $node_address >kubelet.log 2>&1 &
    kube-proxy --kubeconfig "$KUBECONFIG" --masquerade-all --iptables-localhost-nodeports=false --oom-score-adj 0 \
        --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 >proxy.log 2>&1 &
    coredns -conf Corefile >dns.log 2>&1 &
    await 120 kubectl wait --for condition=Ready node/node
}

# Usage: add_volume NAME [CLASS]   Creates a persistent volume in volumes/NAME, owned by the pods' user.
add_volume() {
    install -d -o 65532 -g 65532 "volumes/$1"
    kubectl apply --filename - >/dev/null <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: $1}
spec: {capacity: {storage: 100Gi}, accessModes: [ReadWriteOnce], storageClassName: "${2:-}", hostPath: {path: $PWD/volumes/$1}}
END
}
