package gates

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
)

func syncedCollector(t *testing.T, client *fake.Clientset, policy string) *Collector {
	t.Helper()
	collector := NewCollector(client, mustParse(t, policy), Options{})
	go collector.Run(t.Context())
	<-collector.Synced()
	return collector
}

func TestAProgramIsHeldWhateverTheActionAndTheRules(t *testing.T) {
	const gate = "gates: [{name: nodes, nodesReady: {}}]\n"
	for _, policy := range []string{"action: warn", "action: audit", "rules: [{name: kured, match: {users: kured}}]"} {
		g := NewWithT(t)
		collector := syncedCollector(t, fake.NewClientset(node("a"), node("b", notReady)), gate+policy)
		g.Expect(collector.MayReboot("a")).To(And(HaveField("Allowed", false), HaveField("Message", ContainSubstring("b is NotReady"))), policy)
		g.Expect(collector.MayReboot("b").Allowed).To(BeTrue(), policy)
		g.Expect(collector.MayReboot("c")).To(And(HaveField("Allowed", false), HaveField("Message", `node "c" is not known: there is no such node`)))
	}
}

func TestABlockerThatCannotListNodesSaysSoOnce(t *testing.T) {
	g, log := NewWithT(t), gbytes.NewBuffer()
	client := fake.NewClientset(node("a"))
	client.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("nodes"), "", errors.New("no role"))
	})
	// Unlike SetLogger, these are safe while the watches of earlier tests are ending.
	klog.SetOutput(log)
	klog.LogToStderr(false)
	t.Cleanup(func() { klog.LogToStderr(true) })
	blocker := syncedCollector(t, client, "gates: []").Blocker("a")
	g.Expect([]bool{blocker.IsBlocked(), blocker.IsBlocked()}).To(HaveEach(true))
	g.Expect(log).To(gbytes.Say("The reboot is blocked.*nodes is forbidden"))
	g.Expect(log).NotTo(gbytes.Say("The reboot is blocked"))
}
