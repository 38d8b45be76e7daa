// Package gatekeeper_test tests the webhook and its commands on a real control
// plane, with two replicas installed from the chart without the upgrader.
package gatekeeper_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/cluster"
)

const (
	home = "nodegate"
	// jobNamespace is the one whose Jobs take slots.
	jobNamespace = "system-upgrade"
	drainTaint   = "example.com/drain"
	values       = `
policy: {action: enforce}
upgrader: {enabled: false}
webhook:
  drainTaints: [` + drainTaint + `]
  exemptUsers: [exempt]
  timeoutSeconds: 20
`
)

var (
	c       *cluster.Cluster
	release *cluster.Release
	// alice and bob may do anything. Each spec has its own namespace and nodes.
	alice, bob actor
	namespace  string
)

func TestGatekeeper(t *testing.T) {
	RegisterFailHandler(Fail)
	log.SetLogger(GinkgoLogr)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	EnforceDefaultTimeoutsWhenUsingContexts()
	RunSpecs(t, "Gatekeeper", AroundNode(cluster.Bounded))
}

var _ = BeforeSuite(func(ctx SpecContext) {
	c = must(cluster.Start(ctx, cluster.Options{Prometheus: true, Uncached: []string{"deployments.apps", "replicasets.apps", "poddisruptionbudgets.policy"}}))
	DeferCleanup(c.Stop)
	Expect(c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: jobNamespace}})).To(Succeed())
	install(ctx)
	alice, bob = newActor(ctx, "alice", "cluster-admin"), newActor(ctx, "bob", "cluster-admin")
})

func install(ctx SpecContext) {
	release = must(c.Install(ctx, cluster.InstallOptions{Values: values, Replicas: 2}))
}

var _ = BeforeEach(func(ctx SpecContext) {
	namespace = must(c.NewNamespace(ctx))
	Expect(c.AddNodes(ctx, cluster.Nodes(1, 3, "v1.33.4")...)).To(Succeed())
	DeferCleanup(clearCluster)
})

func clearCluster(ctx SpecContext) {
	// Owners go first, or they would replace what they own.
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.DaemonSet{}, &batchv1.Job{}, &corev1.Pod{}} {
		var namespaces errgroup.Group
		for _, in := range []string{namespace, jobNamespace} {
			namespaces.Go(func() error {
				return c.Client.DeleteAllOf(ctx, kind, client.InNamespace(in), client.GracePeriodSeconds(0),
					client.PropagationPolicy(metav1.DeletePropagationBackground))
			})
		}
		Expect(namespaces.Wait()).To(Succeed())
	}
	Expect(c.Client.DeleteAllOf(ctx, &v1alpha1.GateOverride{})).To(Succeed())
	var names []string
	for _, node := range must(c.Clientset.CoreV1().Nodes().List(ctx, metav1.ListOptions{})).Items {
		names = append(names, node.Name)
	}
	Expect(c.RemoveNodes(ctx, names...)).To(Succeed())
	release.RouteTo(release.Replicas...)
}

var _ = ReportAfterEach(func(report SpecReport) {
	if report.Failed() {
		logs := release.Logs()
		GinkgoWriter.Println(logs[max(0, len(logs)-4000):])
	}
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}
