package faults_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/test/cluster"
	"github.com/nodegate/nodegate/test/faults/observer"
)

const (
	oldVersion = "v1.33.4"
	newVersion = "v1.34.3"

	byJob = `
  version: ` + newVersion + `
  reboot: Always
  executor: {job: {template: {spec: {template: {spec: {containers: [{name: work, image: example.com/work}]}}}}}}
  snapshot: {skip: true}`
)

// scenario is a run that reboots every node once, and the cluster that it meets.
type scenario struct {
	name, spec             string
	controlPlanes, workers int
	// drain holds more fields of spec.drain.
	drain string
	// version is where a run that succeeds leaves the nodes.
	version string
}

var (
	jobUpgrade  = scenario{name: "upgrade by Job", spec: byJob, controlPlanes: 2, workers: 3, version: newVersion}
	hostUpgrade = scenario{
		name: "upgrade on the host", spec: "\n  version: " + newVersion + "\n  reboot: IfRequired",
		controlPlanes: 2, workers: 3, version: newVersion,
	}
	hostReboots = scenario{
		name: "reboots on the host", spec: "\n  reboot: Always", drain: "leaveLoadBalancers: 1s",
		controlPlanes: 2, workers: 3, version: oldVersion,
	}
	smallUpgrade = scenario{name: "upgrade of one node by Job", spec: byJob, controlPlanes: 1, version: newVersion}

	scenarios = []scenario{jobUpgrade, hostUpgrade, hostReboots}
)

// manifest allows delete, so that nothing but the drain's own judgement protects a pod.
func (s scenario) manifest(name, namespace string) string {
	return fmt.Sprintf(`
apiVersion: nodegate.dev/v1alpha1
kind: ClusterUpgrade
metadata: {name: %s}
spec:%s
  rebootDelay: 1s
  timeouts: {verify: 8s}
  pools: [{name: all, maxUnavailable: %d}]
  scaleDownDuring: [{kind: Deployment, namespace: %s, name: parked}]
  drain: {onBlocked: [surge, delete], retryAfter: 1s, %s}
`, name, s.spec, budget+1, namespace, s.drain)
}

// protected are the workloads whose budgets no drain may pass.
var protected = []string{"guarded", "degraded"}

// deploy gives drains a pod of each sort: one to evict, one to surge and two to wait for.
func (t *trial) deploy(ctx context.Context) {
	if t.scenario.workers == 0 {
		Expect(t.Create(ctx, t.deployment("parked", 1, "cp-1"))).To(Succeed())
		return
	}
	guard, tight := cluster.MinAvailable(t.namespace, "guarded", "1"), cluster.MinAvailable(t.namespace, "degraded", "2")
	guard.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Database", Name: "db", UID: "db", Controller: new(true)}}
	guard.Labels, tight.Labels = map[string]string{observer.Protected: ""}, map[string]string{observer.Protected: ""}
	Expect(t.Create(ctx,
		t.deployment("parked", 1, "cp-2"),
		t.deployment("single", 1, "worker-1"), cluster.MinAvailable(t.namespace, "single", "1"),
		t.statefulSet("guarded", 1, "worker-2"), guard,
		t.statefulSet("degraded", 2, "worker-3"), tight,
	)).To(Succeed())
	t.awaitReady(ctx, "single", 1)
	t.awaitReady(ctx, "guarded", 1)
	t.awaitReady(ctx, "degraded", 2)
	sick := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: "degraded-1"}}
	Expect(t.Client.Patch(ctx, sick, merge(`{"metadata":{"annotations":{%q:"true"}}}`, cluster.NeverReady))).To(Succeed())
	t.awaitReady(ctx, "degraded", 1)
}

func (t *trial) awaitReady(ctx context.Context, name string, count int) {
	Expect(t.AwaitReady(ctx, t.namespace, name, count)).To(HaveLen(count))
}

// deployment may use the control plane, so that its pods always have somewhere to go.
func (t *trial) deployment(name string, replicas int32, node string) *appsv1.Deployment {
	deployment := cluster.Deployment(t.namespace, name, replicas)
	pod := &deployment.Spec.Template.Spec
	pod.Tolerations = []corev1.Toleration{{Key: controlPlaneRole, Operator: corev1.TolerationOpExists}}
	cluster.Prefer(pod, node)
	return deployment
}

func (t *trial) statefulSet(name string, replicas int32, node string) *appsv1.StatefulSet {
	like := t.deployment(name, replicas, node)
	return &appsv1.StatefulSet{ObjectMeta: like.ObjectMeta, Spec: appsv1.StatefulSetSpec{
		Replicas: like.Spec.Replicas, Selector: like.Spec.Selector, Template: like.Spec.Template, PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
}

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

func isWorker(node corev1.Node) bool { return !strings.HasPrefix(node.Name, "cp-") }

func merge(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}
