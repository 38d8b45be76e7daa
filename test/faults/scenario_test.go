package faults_test

import (
	"context"
	"fmt"
	"strings"
	"time"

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
	oldestVersion = "v1.32.3"
	oldVersion    = "v1.33.4"
	newVersion    = "v1.34.3"

	// verifyTimeout is short, because many faults take effect only when it has passed.
	verifyTimeout = 6 * time.Second

	template = `{"spec": {"template": {"spec": {"containers": [{"name": "work", "image": "example.com/work"}]}}}}`
	toNew    = "\n  version: " + newVersion
	always   = "\n  reboot: Always"
	unsaved  = "\n  snapshot: {skip: true}"
	byJob    = toNew + always + unsaved + "\n  executor: {job: {template: " + template + "}}"
	overSSH  = "\n  executor: {ssh: {secretName: ssh}}"

	// In each pair of hooks the second undoes the first.
	runHooks = `
  hooks:
    - {name: silence, when: BeforeRun, template: ` + template + `}
    - {name: unsilence, when: AfterRun, always: true, template: ` + template + `}
    - {name: addons, when: AfterControlPlane, template: ` + template + `}`
	allHooks = runHooks + `
    - {name: lock, when: BeforeDrain, template: ` + template + `}
    - {name: unlock, when: AfterNode, always: true, template: ` + template + `}`
)

// scenario is a run that reboots or replaces every node once, and the cluster that it meets.
type scenario struct {
	name, spec             string
	controlPlanes, workers int
	// drain holds more fields of spec.drain.
	drain string
	// from is where the nodes begin, and to where a run that succeeds leaves them.
	from, to string
}

var (
	jobUpgrade   = scenario{name: "upgrade by Job", spec: byJob, controlPlanes: 2, workers: 3, from: oldVersion, to: newVersion}
	smallUpgrade = scenario{name: "upgrade of one node by Job", spec: byJob, controlPlanes: 1, from: oldVersion, to: newVersion}

	// Their number is odd, so that each takes its turn among the runs that may fail.
	scenarios = []scenario{
		jobUpgrade,
		{
			name: "replacement with hooks", spec: toNew + unsaved + allHooks + "\n  executor: {replace: {create: " + template + ", remove: " + template + "}}",
			controlPlanes: 2, workers: 3, from: oldVersion, to: newVersion,
		},
		{name: "upgrade on the host", spec: toNew + "\n  reboot: IfRequired", controlPlanes: 2, workers: 3, from: oldVersion, to: newVersion},
		{name: "reboots over SSH with hooks", spec: always + overSSH + allHooks, controlPlanes: 2, workers: 3, from: oldVersion, to: oldVersion},
		{name: "two minors over SSH", spec: toNew + always + overSSH + runHooks, controlPlanes: 2, workers: 3, from: oldestVersion, to: newVersion},
		{name: "reboots on the host", spec: always, drain: "leaveLoadBalancers: 1s", controlPlanes: 2, workers: 3, from: oldVersion, to: oldVersion},
		{
			name: "two minors by Job with hooks", spec: byJob + allHooks + "\n  via: [" + oldVersion + "]",
			controlPlanes: 2, workers: 3, from: oldestVersion, to: newVersion,
		},
	}
)

// manifest allows delete, so that nothing but the drain's own judgement protects a pod.
func (s scenario) manifest(name, namespace string) string {
	return fmt.Sprintf(`
apiVersion: nodegate.dev/v1alpha1
kind: ClusterUpgrade
metadata: {name: %s}
spec:%s
  rebootDelay: 1s
  timeouts: {verify: %s}
  pools: [{name: all, maxUnavailable: %d}]
  scaleDownDuring: [{kind: Deployment, namespace: %s, name: parked}]
  drain: {onBlocked: [surge, delete], retryAfter: 1s, %s}
`, name, s.spec, verifyTimeout, budget+1, namespace, s.drain)
}

// protected are the workloads whose budgets no drain may pass.
var protected = []string{"guarded", "degraded"}

// deploy gives drains a pod of each sort: one to evict, three to surge, two to wait for and one to leave.
func (t *trial) deploy(ctx context.Context) {
	if t.scenario.workers == 0 {
		Expect(t.Create(ctx, t.deployment("parked", 1, "cp-1"))).To(Succeed())
		return
	}
	guard, tight := cluster.MinAvailable(t.namespace, "guarded", "1"), cluster.MinAvailable(t.namespace, "degraded", "2")
	guard.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Database", Name: "db", UID: "db", Controller: new(true)}}
	guard.Labels, tight.Labels = map[string]string{observer.Protected: ""}, map[string]string{observer.Protected: ""}
	left, right, shared := t.slowToStart("left", "worker-1"), t.slowToStart("right", "worker-1"), cluster.MaxUnavailable(t.namespace, "pair", "0")
	shared.Spec.Selector.MatchLabels = map[string]string{"half": "true"}
	left.Spec.Template.Labels["half"], right.Spec.Template.Labels["half"] = "true", "true"
	// No general option deletes the member of a quorum.
	degraded := t.statefulSet("degraded", 2, "worker-3")
	degraded.Annotations = map[string]string{"nodegate.dev/on-blocked": "delete"}
	agent := t.deployment("agent", 1, "worker-1")
	Expect(t.Create(ctx,
		t.deployment("parked", 1, "cp-2"),
		t.slowToStart("single", "worker-1"), cluster.MinAvailable(t.namespace, "single", "1"),
		t.statefulSet("guarded", 1, "worker-2"), guard,
		degraded, tight,
		left, right, shared,
		&appsv1.DaemonSet{ObjectMeta: agent.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: agent.Spec.Selector, Template: agent.Spec.Template}},
	)).To(Succeed())
	for _, name := range []string{"single", "left", "right"} {
		t.awaitReady(ctx, name, 1)
	}
	t.awaitReady(ctx, "agent", t.scenario.controlPlanes+t.scenario.workers)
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

// slowToStart has one replica, so removing it before its replacement is Ready leaves a gap.
// The start outlasts a few passes of a run's drain, or a drain that did not wait would be right by luck.
func (t *trial) slowToStart(name, node string) *appsv1.Deployment {
	deployment := t.deployment(name, 1, node)
	deployment.Spec.Template.Annotations[cluster.ReadyAfter] = "2s"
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
