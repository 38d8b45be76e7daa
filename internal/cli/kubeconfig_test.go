package cli

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
)

const twoContexts = `
current-context: test
contexts: [{name: test, context: {cluster: test, namespace: shop}}, {name: live, context: {cluster: live}}]
clusters: [{name: test, cluster: {server: "https://test.invalid"}}, {name: live, cluster: {server: "https://live.invalid"}}]
`

func kubeconfigFrom(t *testing.T, file string, args ...string) *kubeconfig {
	t.Helper()
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	g, k, flags := NewWithT(t), &kubeconfig{}, &pflag.FlagSet{}
	path := filepath.Join(t.TempDir(), "config")
	g.Expect(os.WriteFile(path, []byte(file), 0o600)).To(Succeed())
	k.addFlags(flags)
	g.Expect(flags.Parse(append(args, "--kubeconfig", path))).To(Succeed())
	return k
}

func TestKubectlsFlagsWinOverTheKubeconfig(t *testing.T) {
	g := NewWithT(t)
	k := kubeconfigFrom(t, twoContexts, "--context=live", "-n", "platform", "--token=secret", "--request-timeout=3s", "--cache-dir=unused",
		"--as=alice", "--as-uid=7", "--as-group=a", "--as-group=b", "--as-user-extra=scope=x=1", "--as-user-extra=scope=y")
	g.Expect(k.restConfig()).To(And(
		HaveField("Host", "https://live.invalid"), HaveField("BearerToken", "secret"), HaveField("Timeout", 3*time.Second),
		HaveField("Impersonate", rest.ImpersonationConfig{UserName: "alice", UID: "7", Groups: []string{"a", "b"}, Extra: map[string][]string{"scope": {"x=1", "y"}}})))
	g.Expect(k.contextName()).To(Equal("live"))
	g.Expect(k.namespace()).To(Equal("platform"))
}

func TestTheKubeconfigIsReadOnceAndItsNamespaceIsIgnored(t *testing.T) {
	g, k := NewWithT(t), kubeconfigFrom(t, twoContexts)
	g.Expect(k.restConfig()).To(HaveField("Host", "https://test.invalid"))
	g.Expect(os.Remove(k.path)).To(Succeed())
	g.Expect(k.contextName()).To(Equal("test"))
	g.Expect(k.namespace()).To(BeEmpty())
}

func TestAServerIsNeverGuessed(t *testing.T) {
	g := NewWithT(t)
	g.Expect(kubeconfigFrom(t, "").restConfig()).Error().To(MatchError(HavePrefix("no cluster is configured")))
	g.Expect(kubeconfigFrom(t, "", "-s", "https://other.invalid").restConfig()).To(HaveField("Host", "https://other.invalid"))
}
