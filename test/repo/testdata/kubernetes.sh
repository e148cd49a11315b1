# Starts a Kubernetes cluster of one node, and runs deploy/kubernetes in it. There is no kube-proxy or DNS.
source "$TESTDATA_DIR/client.sh"
node_address=10.200.0.1
ip address add $node_address/32 dev lo

# start_service NAME ARGUMENT... runs a program in the background, with its output in NAME.log.
start_service() { "$@" >"$1.log" 2>&1 & }
trap '[ $? = 0 ] || { tail -n 20 ./*.log; kubectl describe pod belay-0; kubectl logs belay-0; }' EXIT

# The control plane.
echo "test-token,admin,1,system:masters" >tokens.csv
start_service etcd --data-dir etcd --unsafe-no-fsync
start_service kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node_address --token-auth-file tokens.csv \
	--tls-cert-file "$TLS.crt" --tls-private-key-file "$TLS.key" --service-cluster-ip-range 10.0.0.0/24 --kubelet-preferred-address-types InternalIP \
	--service-account-issuer https://belay.test --service-account-key-file "$TLS.crt" --service-account-signing-key-file "$TLS.key"
export KUBECONFIG=$PWD/kubeconfig
kubectl config set-cluster test --server https://127.0.0.1:6443 --certificate-authority "$TLS.crt"
kubectl config set-credentials admin --token test-token
kubectl config set-context test --cluster test --user admin
kubectl config use-context test
wait_until kubectl get --raw /readyz
start_service kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
start_service kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0

# The runtime. The pods' pause container is catatonit, in place of the registry's image.
mkdir -p pause /etc/cni/net.d
cp "$(command -v catatonit)" pause
tar -C pause -c . | podman import --quiet --change 'ENTRYPOINT ["/catatonit", "-P"]' - localhost/pause
podman save --quiet --output pause.tar localhost/pause
rm -f /etc/cni/net.d/*
cat >/etc/cni/net.d/pods.conflist <<'JSON'
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
	{"type": "bridge", "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.201.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
]}
JSON
cat >containerd.toml <<TOML
version = 2
root = "$PWD/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:latest"
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
TOML
start_service containerd --config containerd.toml
wait_until ctr version
ctr --namespace k8s.io images import pause.tar
ctr --namespace k8s.io images import image.tar

# The kubelet requires these sysctls, which no namespace isolates. Bind mounts leave the host's unchanged.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	value_file=$(mktemp -p /run)
	echo "${setting#*=}" >"$value_file"
	mount --bind "$value_file" "/proc/sys/${setting%=*}"
done
cat >kubelet.yaml <<'YAML'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
protectKernelDefaults: true
failSwapOn: false
failCgroupV1: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {nodefs.available: 100Mi}
imageGCHighThresholdPercent: 100
YAML
start_service kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --root-dir "$PWD/kubelet" --hostname-override node --node-ip $node_address

for index in 0 1 2; do
	mkdir volume$index
	kubectl create -f - <<-YAML
		{apiVersion: v1, kind: PersistentVolume, metadata: {name: volume$index}, spec: {
		  capacity: {storage: 50Gi}, accessModes: [ReadWriteOnce], local: {path: $PWD/volume$index},
		  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}
	YAML
done

# The manual's steps. A tag other than latest stops the kubelet from pulling the image.
ctr --namespace k8s.io images tag docker.io/library/belay:latest docker.io/library/belay:test
cp -r "$DEPLOY_DIR/kubernetes" manifests
sed -i 's/image: belay$/&:test/' manifests/belay.yaml
create_token policy.toml
kubectl label namespace default pod-security.kubernetes.io/enforce=restricted
kubectl create configmap belay-policy --from-file policy.toml
kubectl create secret tls belay-tls --cert "$TLS.crt" --key "$TLS.key"
kubectl apply -f manifests

# resolve_executor waits for all three pods, and points the name belay.test at the endpoint of the Service belay-0.
resolve_executor() {
	kubectl wait --timeout 5m --for create pod/belay-0
	kubectl wait --timeout 5m --for condition=Ready pod/belay-0
	kubectl wait --timeout 5m --for 'jsonpath={.status.readyReplicas}=3' statefulset/belay
	local address
	address=$(kubectl get pod belay-0 --output 'jsonpath={.status.podIP}')
	kubectl wait --timeout 5m --for "jsonpath={.endpoints[0].addresses[0]}=$address" endpointslice --selector kubernetes.io/service-name=belay-0
	echo "$address belay.test" >/etc/hosts
}
restart_daemon() {
	kubectl delete pod belay-0
	resolve_executor
}
resolve_executor
kubectl exec belay-0 -- belay doctor
kubectl exec belay-0 -- mkdir /srv/workspaces/shop
cp "$TLS.crt" /etc/belay-ca.pem
export BELAY_SERVER=https://belay.test:50051 BELAY_CA_CERT=/etc/belay-ca.pem
check_client landlock
kubectl delete --cascade=foreground -f manifests
