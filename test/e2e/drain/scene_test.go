package drain_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

// scene is a namespace with nodes of its own. It starts with one node, so its
// workloads land there; addNode then gives them somewhere to go.
type scene struct {
	namespace, node string
	pool            string
	nodes           int
}

func newScene(ctx context.Context) *scene {
	GinkgoHelper()
	s := &scene{namespace: must(c.NewNamespace(ctx))}
	s.pool = s.namespace
	s.node = s.addNode(ctx)
	return s
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func (s *scene) addNode(ctx context.Context) string {
	GinkgoHelper()
	s.nodes++
	name := fmt.Sprintf("%s-%d", s.pool, s.nodes)
	Expect(c.AddNodes(ctx, cluster.Node{Name: name, Labels: map[string]string{"pool": s.pool}})).To(Succeed())
	return name
}

func (s *scene) deployment(name string, replicas int32) *appsv1.Deployment {
	deployment := cluster.Deployment(s.namespace, name, replicas)
	deployment.Spec.Template.Spec.NodeSelector = map[string]string{"pool": s.pool}
	return deployment
}

func (s *scene) statefulSet(name string, replicas int32) *appsv1.StatefulSet {
	d := s.deployment(name, replicas)
	return &appsv1.StatefulSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: d.Spec.Selector, Template: d.Spec.Template, PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
}

func (s *scene) barePod(name string) *corev1.Pod {
	template := cluster.PodTemplate(name)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name, pod.Spec.NodeName = s.namespace, name, s.node
	return pod
}

// ownedBy gives an object to a custom resource, as an operator does.
func ownedBy[T client.Object](kind string, object T) T {
	object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: kind, Name: "main", UID: "1", Controller: new(true)}})
	return object
}

// start creates objects, and waits for that many Ready pods labelled app=name.
func (s *scene) start(ctx context.Context, name string, ready int, objects ...client.Object) []corev1.Pod {
	GinkgoHelper()
	Expect(c.Create(ctx, objects...)).To(Succeed())
	return must(c.AwaitReady(ctx, s.namespace, name, ready))
}

// startSingle starts the classic blocker: one replica under minAvailable: 1.
func (s *scene) startSingle(ctx context.Context, workload client.Object) *corev1.Pod {
	GinkgoHelper()
	return &s.start(ctx, workload.GetName(), 1, workload, cluster.MinAvailable(s.namespace, workload.GetName(), "1"))[0]
}

// startIrreplaceable starts a Deployment whose first pods work and whose later
// ones never do, as when its image has gone from the registry.
func (s *scene) startIrreplaceable(ctx context.Context, deployment *appsv1.Deployment, budget client.Object) []corev1.Pod {
	GinkgoHelper()
	deployment.Spec.Template.Annotations[cluster.NeverReady] = "true"
	Expect(c.Create(ctx, deployment, budget)).To(Succeed())
	replicas := int(*deployment.Spec.Replicas)
	Eventually(s.pods).WithArguments(ctx, deployment.Name).Should(HaveLen(replicas))
	for _, pod := range s.pods(ctx, deployment.Name) {
		merge(ctx, &pod, `{"metadata":{"annotations":{%q:null}}}`, cluster.NeverReady)
	}
	return s.start(ctx, deployment.Name, replicas)
}

func (s *scene) pods(ctx context.Context, name string) []corev1.Pod {
	GinkgoHelper()
	return must(c.Pods(ctx, s.namespace, name))
}

func (s *scene) liveNode(ctx context.Context) *corev1.Node {
	GinkgoHelper()
	return must(c.Clientset.CoreV1().Nodes().Get(ctx, s.node, metav1.GetOptions{}))
}

func (s *scene) cordoned(ctx context.Context) bool { return s.liveNode(ctx).Spec.Unschedulable }

// kubectlCordon looks at the Node, because kubectl exits 0 even when it is refused.
func (s *scene) kubectlCordon(ctx context.Context, cordoned bool) {
	GinkgoHelper()
	result := c.Kubectl(ctx, map[bool]string{true: "cordon", false: "uncordon"}[cordoned], s.node)
	Expect(s.cordoned(ctx)).To(Equal(cordoned), result.Output())
}

// expectUnmarked checks that the node has no annotation of ours but the owner of its cordon.
func (s *scene) expectUnmarked(ctx context.Context) {
	GinkgoHelper()
	Expect(s.liveNode(ctx).Annotations).NotTo(HaveKey(And(HavePrefix("nodegate.dev/"), Not(Equal(drain.OwnerAnnotation)))))
}

// expectAsBefore checks that the pod is its workload's only one, with no trace of a drain.
func (s *scene) expectAsBefore(ctx context.Context, pod *corev1.Pod) {
	GinkgoHelper()
	Eventually(s.pods).WithArguments(ctx, pod.Labels["app"]).Should(ConsistOf(And(
		HaveField("UID", pod.UID), HaveField("DeletionTimestamp", BeNil()), HaveField("Labels", pod.Labels),
		HaveField("Annotations", HaveLen(len(pod.Annotations))), HaveField("OwnerReferences", pod.OwnerReferences),
	)))
}

func merge(ctx context.Context, object client.Object, format string, args ...any) {
	GinkgoHelper()
	Expect(c.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))).To(Succeed())
}

// watchLowest returns a function that gives the lowest measure that the objects have had at any instant.
func watchLowest[T client.Object](ctx context.Context, source cluster.Source, example T, measure func(map[string]T) int32) func() int {
	GinkgoHelper()
	var lowest atomic.Int32
	lowest.Store(math.MaxInt32)
	must(cluster.Observe(ctx, source, example, func(objects map[string]T) { lowest.Store(min(lowest.Load(), measure(objects))) }))
	return func() int { return int(lowest.Load()) }
}

// watchReady follows every change to the workloads' pods. The function that it
// returns gives the fewest that have been Ready at any instant.
func (s *scene) watchReady(ctx context.Context, names ...string) func() int {
	GinkgoHelper()
	source := cluster.Source{Group: c.Clientset.CoreV1().RESTClient(), Resource: "pods", Namespace: s.namespace, Selector: metav1.FormatLabelSelector(selecting(names...))}
	return watchLowest(ctx, source, &corev1.Pod{}, func(pods map[string]*corev1.Pod) (ready int32) {
		for _, pod := range pods {
			if cluster.IsReady(pod) {
				ready++
			}
		}
		return ready
	})
}

// awaitBudget waits until the disruption controller has counted that many healthy pods.
func (s *scene) awaitBudget(ctx context.Context, name string, healthy int) {
	GinkgoHelper()
	Eventually(func() (*policyv1.PodDisruptionBudget, error) {
		return c.Clientset.PolicyV1().PodDisruptionBudgets(s.namespace).Get(ctx, name, metav1.GetOptions{})
	}).Should(HaveField("Status", And(HaveField("CurrentHealthy", BeEquivalentTo(healthy)), HaveField("ExpectedPods", BeEquivalentTo(healthy)))))
}

// watchDemand follows a budget. The function that it returns gives the fewest healthy pods that it has asked for.
func (s *scene) watchDemand(ctx context.Context, name string) func() int {
	GinkgoHelper()
	source := cluster.Source{Group: c.Clientset.PolicyV1().RESTClient(), Resource: "poddisruptionbudgets", Namespace: s.namespace}
	return watchLowest(ctx, source, &policyv1.PodDisruptionBudget{}, func(budgets map[string]*policyv1.PodDisruptionBudget) int32 {
		return cmp.Or(budgets[s.namespace+"/"+name], &policyv1.PodDisruptionBudget{}).Status.DesiredHealthy
	})
}
