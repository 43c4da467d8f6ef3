# shellcheck shell=bash
# The node: its mounts and network, containerd, and Kubernetes.

SERVICES=10.96.0.0/16

isolate() {
  local name setting
  hostname node
  mount -t proc proc /proc
  mount -t sysfs sysfs /sys
  # Mounted anew, each hierarchy has our cgroup as its root.
  mount -t tmpfs cgroups /sys/fs/cgroup
  for name in $HIERARCHIES; do
    mkdir "/sys/fs/cgroup/$name"
    mount -t cgroup -o "${name/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$name"
  done
  mount -t tmpfs run /run
  mount --bind lib /var/lib
  mount --bind log /var/log
  # The kubelet would set these for the whole machine. It finds plain files that say what it wants.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    name=${setting%=*}
    echo "${setting#*=}" >"/run/${name//\//.}"
    mount --bind "/run/${name//\//.}" "/proc/sys/$name"
  done
  mount --make-rshared /

  ip link set lo up
  ip link add pods address 02:00:00:00:00:01 type bridge
  ip address add "$NODE/24" dev pods
  ip link set pods up
  ip route add "$SERVICES" dev pods

  export LD_LIBRARY_PATH XTABLES_LIBDIR
  LD_LIBRARY_PATH=$UNPACKED/usr/lib/$(uname -m)-linux-gnu
  XTABLES_LIBDIR=$LD_LIBRARY_PATH/xtables
  ln -s "$UNPACKED/usr/sbin/runc" bin/
  for name in ip{,6}tables{,-save,-restore}; do
    ln -s "$UNPACKED/usr/sbin/xtables-legacy-multi" "bin/$name"
  done
}

start_containerd() {
  mkdir cni
  cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "pods", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "${NODE%.*}.0/24", "gateway": "$NODE", "routes": [{"dst": "$SERVICES"}]}
}]}
END
  cat >containerd.toml <<END
version = 2
# It would write to /opt.
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pod.invalid/pause:test"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "$UNPACKED/usr/lib/cni", conf_dir = "$WORK/cni" }
END
  daemon containerd containerd --config containerd.toml
  await containerd ctr version
}

start_control_plane() {
  openssl genrsa -out accounts.key 2048 2>/dev/null
  echo 'admin-token,admin,admin,system:masters' >tokens.csv
  cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: node
clusters: [{name: node, cluster: {server: "https://$NODE:6443", insecure-skip-tls-verify: true}}]
users: [{name: admin, user: {token: admin-token}}]
contexts: [{name: node, context: {cluster: node, user: admin, namespace: argocd}}]
END
  daemon etcd etcd --data-dir etcd --unsafe-no-fsync
  daemon apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs \
    --bind-address "$NODE" --advertise-address "$NODE" --service-cluster-ip-range "$SERVICES" \
    --token-auth-file tokens.csv --authorization-mode RBAC --kubelet-preferred-address-types InternalIP \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --service-account-issuer https://kubernetes.default.svc
  await "the API server" kubectl get --raw /readyz
  local alone=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
  daemon controller-manager kube-controller-manager "${alone[@]}" --root-ca-file certs/apiserver.crt \
    --service-account-private-key-file accounts.key --flex-volume-plugin-dir "$WORK/volume-plugins"
  daemon scheduler kube-scheduler "${alone[@]}"
}

start_kubernetes() {
  start_control_plane
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $NODE
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
featureGates: {KubeletInUserNamespace: true}
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: $WORK/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
END
  daemon kubelet kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$NODE"
  # The zeroes keep it from the machine's conntrack settings.
  daemon proxy kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode iptables --oom-score-adj 0 \
    --iptables-localhost-nodeports=false --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  await "the node" kubectl wait node/node --for condition=Ready
}
