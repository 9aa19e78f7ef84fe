#!/bin/sh
# The first process of the virtual machine: containerd and a kubelet, and nothing else.
set -eu
export PATH=/bin

if [ "$$" != 1 ]; then
  echo "init.sh rewrites kernel settings and mounts, so it runs only as a virtual machine's init" >&2
  exit 1
fi

# runc cannot pivot out of an initramfs.
if [ ! -e /switched ]; then
  mkdir /new
  mount -t tmpfs -o size=90%,mode=755 root /new
  cp -a /bin /etc /images /init /lib /lib64 /modules /opt /new
  touch /new/switched
  exec switch_root /new /init
fi

mkdir -p /proc /sys /dev /run /tmp /var /etc/cni/net.d
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t tmpfs var /var
mount --make-rshared /
for module in /modules/*; do insmod "$module"; done

hostname node
ip link set lo up
ip link set eth0 up
ip address add 192.168.77.2/24 dev eth0
ip route add default via 192.168.77.1
echo 1 >/proc/sys/net/ipv4/ip_forward
echo "root:x:0:0::/:/bin/sh" >/etc/passwd
echo "127.0.0.1 localhost" >/etc/hosts
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
touch /etc/resolv.conf

cat >/etc/cni/net.d/pods.conflist <<'JSON'
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
cat >/etc/containerd.toml <<'TOML'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "docker.io/library/pause:e2e"
  disable_apparmor = true
  cni.bin_dir = "/opt/cni/bin"
TOML
# syncFrequency keeps its default, because the sidecar's delay is being measured.
cat >/etc/kubelet.yaml <<'YAML'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
clusterDNS: [10.96.0.10]
evictionHard: {memory.available: 50Mi}
YAML

# The processor is emulated, so memory is spent to spare it, and no statistics are gathered.
export GOGC=400
containerd --config /etc/containerd.toml --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
for image in /images/*.tar; do
  ctr --namespace k8s.io images import "$image"
  rm "$image"
done
kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubeconfig --node-ip 192.168.77.2 \
  --housekeeping-interval 1h &
wait
