// Package operator_test covers the operator's day: requests, containment, pending reboots, Node conditions and the history.
package operator_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/e2e/upgrade/rig"
)

// The window is days away, so it stays shut.
var values = `
notifications: {secretName: notify}
policy:
  action: enforce
  gates:
    - {name: one-at-a-time, budget: {maxUnavailable: 1}}
    - {name: recovered, workloadsRecovered: {stableFor: 100ms, ignoreNamespaces: [nodegate]}}
    - {name: never, window: {days: ` + time.Now().AddDate(0, 0, 3).Weekday().String() + `, from: "00:00", to: "01:00"}}
  rules:
    - {name: contractors, match: {groups: [contractors]}, gates: [never]}
    - {name: trial, match: {users: [wanda]}, gates: [one-at-a-time], action: warn}
    - {name: everyone, gates: [one-at-a-time, recovered]}
`

var (
	c          *cluster.Cluster
	release    *cluster.Release
	steps      *rig.Journal
	namespace  string
	alice, bob *cluster.User
	notified   atomic.Pointer[string]
)

func TestOperator(t *testing.T) { rig.RunSuite(t, "the operator's day") }

var _ = BeforeSuite(func(ctx context.Context) {
	c, release = rig.Install(ctx, cluster.Options{Prometheus: true}, func(c *cluster.Cluster) cluster.InstallOptions {
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			text, _ := io.ReadAll(request.Body)
			notified.Store(new(notifications() + string(text)))
		}))
		DeferCleanup(receiver.Close)
		Expect(c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "nodegate"}}, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "nodegate", Name: "notify"}, StringData: map[string]string{"urls": receiver.URL},
		})).To(Succeed())
		return cluster.InstallOptions{Values: values}
	})
	alice, bob = admin("alice"), admin("bob")
})

func notifications() string { return *cmp.Or(notified.Load(), new("")) }

func admin(name string, groups ...string) *cluster.User {
	GinkgoHelper()
	user, err := c.As(name, append(groups, "system:masters")...)
	Expect(err).NotTo(HaveOccurred())
	return user
}

var _ = BeforeEach(func(ctx context.Context) {
	DeferCleanup(func(ctx context.Context) {
		// The nodes have gone by now, which ends every request.
		rig.Kubectl(ctx, "delete", "noderequests,gateoverrides,upgradeschedules", "--all")
	})
	steps = rig.BeginSpec()
	DeferCleanup(func(ctx context.Context) {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Println(c.Kubectl(ctx, "get", "noderequests", "-o", "yaml").Output())
		}
	})
	notified.Store(nil)
	rig.AddWorkers(ctx, 3)
	namespace = rig.NewNamespace(ctx)
	Eventually(func() error { return alice.Nodegate(ctx, "check", "worker-3").Err() }).Should(Succeed())
})

// ask applies a request as GitOps would.
func ask(ctx context.Context, user *cluster.User, name, node string, fields ...string) {
	GinkgoHelper()
	Expect(user.Apply(ctx, requestManifest(name, node, fields...)).Err()).To(Succeed())
}

func requestManifest(name, node string, fields ...string) string {
	return fmt.Sprintf("{apiVersion: nodegate.dev/v1alpha1, kind: NodeRequest, metadata: {name: %s}, spec: {node: %s, reason: new disk, %s}}", name, node, strings.Join(fields, ", "))
}

func statusOf(ctx context.Context, name string) func() (v1alpha1.NodeRequestStatus, error) {
	return func() (v1alpha1.NodeRequestStatus, error) {
		var request v1alpha1.NodeRequest
		err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &request)
		return request.Status, err
	}
}

func be(phase v1alpha1.RequestPhase, reason v1alpha1.RequestReason, fragments ...string) OmegaMatcher {
	return And(HaveField("Phase", phase), HaveField("Reason", reason), HaveField("Message", say(fragments...)))
}

func beDrained() OmegaMatcher { return be(v1alpha1.RequestDrained, "Drained") }

func say(fragments ...string) OmegaMatcher {
	var matchers []OmegaMatcher
	for _, fragment := range fragments {
		matchers = append(matchers, ContainSubstring("%s", fragment))
	}
	return And(matchers...)
}

func exit(code int, fragments ...string) OmegaMatcher {
	return And(HaveField("ExitCode", code), HaveField("Output()", say(fragments...)))
}

func isCordoned(ctx context.Context, node string) func() bool {
	return func() bool { return rig.Node(ctx, node).Spec.Unschedulable }
}

func tryCordon(ctx context.Context, user *cluster.User, node string) func() error {
	return func() error {
		_, err := user.Clientset.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
}

// cordon reads the Node, since kubectl cordon exits 0 when it is refused.
func cordon(ctx context.Context, user *cluster.User, node string) {
	GinkgoHelper()
	Eventually(func() bool {
		user.Kubectl(ctx, "cordon", node)
		return isCordoned(ctx, node)()
	}).Should(BeTrue())
}

func nodegateStatus(ctx context.Context) func() string {
	return func() string { return c.Nodegate(ctx, "status").Stdout }
}

// runOn starts one pod that would rather be on the node.
func runOn(ctx context.Context, node, name string) corev1.Pod {
	GinkgoHelper()
	app := cluster.Deployment(namespace, name, 1)
	cluster.Prefer(&app.Spec.Template.Spec, node)
	Expect(c.Create(ctx, app)).To(Succeed())
	pods, err := c.AwaitReady(ctx, namespace, name, 1)
	Expect(pods, err).To(ConsistOf(HaveField("Spec.NodeName", node)))
	return pods[0]
}

// podsOn names the spec's pods on a node.
func podsOn(ctx context.Context, node string) []string {
	return strings.Fields(c.Kubectl(ctx, "get", "pods", "-n", namespace, "--field-selector=spec.nodeName="+node, "-o", "name").Stdout)
}

// ownConditions lists a node's conditions that nodegate has set, as TYPE=STATUS.
func ownConditions(ctx context.Context, node string) func() []string {
	return func() (found []string) {
		for _, condition := range rig.Node(ctx, node).Status.Conditions {
			if strings.HasPrefix(condition.Reason, "Nodegate") {
				found = append(found, fmt.Sprintf("%s=%s", condition.Type, condition.Status))
			}
		}
		return found
	}
}

func restart(ctx context.Context, meanwhile func()) {
	GinkgoHelper()
	release.Replicas[0].Stop()
	meanwhile()
	Expect(release.Replicas[0].Start(ctx)).To(Succeed())
}

func freeze(ctx context.Context) (thaw func()) {
	GinkgoHelper()
	Expect(c.Nodegate(ctx, "freeze", "--for=1h", "--reason=an incident").Err()).To(Succeed())
	return func() { rig.Kubectl(ctx, "delete", "gateoverrides", "--all") }
}
