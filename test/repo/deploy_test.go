//go:build full

package repo_test

import (
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// TestManifestsApplyToKubernetes uses a real API server without a kubelet: the pod is admitted
// under the restricted Pod Security Standard, but does not run.
func TestManifestsApplyToKubernetes(t *testing.T) {
	env := belaytest.New(t)
	store, peers, apiServer := findFreeAddress(env), findFreeAddress(env), findFreeAddress(env)
	startService(t, env, env.Command("etcd", "--data-dir", filepath.Join(env.Dir, "etcd"),
		"--listen-client-urls", "http://"+store, "--advertise-client-urls", "http://"+store, "--listen-peer-urls", "http://"+peers,
		"--initial-advertise-peer-urls", "http://"+peers, "--initial-cluster", "default=http://"+peers), store)

	tls := belaytest.WriteCertificate(env, "kube")
	env.WriteFile("tokens.csv", "test-token,admin,1,system:masters\n")
	_, port, _ := net.SplitHostPort(apiServer)
	startService(t, env, env.Command("kube-apiserver", "--etcd-servers", "http://"+store,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--tls-cert-file", tls+".crt", "--tls-private-key-file", tls+".key", "--token-auth-file", "tokens.csv",
		"--service-account-issuer", "https://belay.test", "--service-account-key-file", tls+".crt", "--service-account-signing-key-file", tls+".key",
		"--service-cluster-ip-range", "10.0.0.0/24", "--disable-admission-plugins", "ServiceAccount"), apiServer)
	kubectl := func(args ...string) belaytest.Result {
		return env.Run(env.Command("kubectl", slices.Concat([]string{
			"--server", "https://" + apiServer, "--certificate-authority", tls + ".crt", "--token", "test-token", "--namespace", "belay", "--warnings-as-errors",
		}, args)...))
	}
	env.WaitUntil("the API server", func() bool { return kubectl("get", "--raw", "/readyz").ExitCode == 0 })

	belaytest.AssertExit(t, kubectl("create", "namespace", "belay"), 0)
	belaytest.AssertExit(t, kubectl("label", "namespace", "belay", "pod-security.kubernetes.io/warn=restricted"), 0)
	belaytest.AssertExit(t, kubectl("create", "secret", "tls", "belay-tls", "--cert", tls+".crt", "--key", tls+".key"), 0)
	belaytest.AssertExit(t, kubectl("create", "configmap", "belay-policy", "--from-file", getDeployPath(env, "policy.toml")), 0)
	belaytest.AssertExit(t, kubectl("apply", "--validate=strict", "-f", getDeployPath(env, "kubernetes")), 0,
		"service/belay-2 created", "statefulset.apps/belay created", "poddisruptionbudget.policy/belay created")

	// The API server validates a StatefulSet's volumes only when the controller creates a pod.
	spec := belaytest.AssertExit(t, kubectl("get", "statefulset", "belay", "-o", "jsonpath={.spec.template.spec}"), 0, `"defaultMode":288`).Stdout
	spec = strings.Replace(spec, `"volumes":[`, `"volumes":[{"name":"data","persistentVolumeClaim":{"claimName":"data-belay-0"}},`, 1)
	env.WriteFile("pod.json", `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"belay-0"},"spec":`+spec+"}")
	belaytest.AssertExit(t, kubectl("create", "-f", "pod.json"), 0, "pod/belay-0 created")

	// The container's arguments must be valid for this binary.
	env.WriteFile(filepath.Join(env.Home, "tls.crt"), env.ReadFile(tls+".crt"))
	env.WriteFile(filepath.Join(env.Home, "tls.key"), env.ReadFile(tls+".key"))
	args := belaytest.AssertExit(t, kubectl("get", "pod", "belay-0", "-o", "jsonpath={.spec.containers[0].args[1:]}"), 0).Stdout
	localPaths := strings.NewReplacer(":50051", "127.0.0.1:0", "/etc/belay-tls", env.Home, "/srv/workspaces", env.Workspace)
	env.Serve(append(strings.Fields(localPaths.Replace(args)), "--policy", getDeployPath(env, "policy.toml"))...)
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("belay.service", strings.Replace(env.ReadFile(getDeployPath(env, "systemd/belay.service")), "ExecStart=belay", "ExecStart="+env.Binary, 1))
	if result := env.Run(env.Command("systemd-analyze", "verify", env.Path("belay.service"))); result.ExitCode != 0 || strings.Contains(result.Stderr, "belay.service") {
		t.Errorf("systemd-analyze verify = %+v, expected exit code 0 and no warning about belay.service", result)
	}
}
