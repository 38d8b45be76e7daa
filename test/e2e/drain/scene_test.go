package drain_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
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

// watchReady follows every change to the workloads' pods. The function that it
// returns gives the fewest that have been Ready at any instant.
func (s *scene) watchReady(ctx context.Context, names ...string) func() int {
	GinkgoHelper()
	pods, selector := c.Clientset.CoreV1().Pods(s.namespace), metav1.FormatLabelSelector(selecting(names...))
	list := must(pods.List(ctx, metav1.ListOptions{LabelSelector: selector}))
	watcher := must(pods.Watch(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: list.ResourceVersion}))
	DeferCleanup(watcher.Stop)

	ready := map[types.UID]bool{}
	for _, pod := range list.Items {
		if cluster.IsReady(&pod) {
			ready[pod.UID] = true
		}
	}
	var mutex sync.Mutex
	fewest := len(ready)
	go func() {
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				continue
			}
			mutex.Lock()
			if ready[pod.UID] = true; event.Type == watch.Deleted || !cluster.IsReady(pod) {
				delete(ready, pod.UID)
			}
			fewest = min(fewest, len(ready))
			mutex.Unlock()
		}
	}()
	return func() int {
		mutex.Lock()
		defer mutex.Unlock()
		return fewest
	}
}

// awaitBudget waits until the disruption controller has counted that many healthy pods.
func (s *scene) awaitBudget(ctx context.Context, name string, healthy int) {
	GinkgoHelper()
	Eventually(func() (*policyv1.PodDisruptionBudget, error) {
		return c.Clientset.PolicyV1().PodDisruptionBudgets(s.namespace).Get(ctx, name, metav1.GetOptions{})
	}).Should(HaveField("Status", And(HaveField("CurrentHealthy", BeEquivalentTo(healthy)), HaveField("ExpectedPods", BeEquivalentTo(healthy)))))
}

// watchDemand follows a budget. The function that it returns gives the fewest healthy pods that it has asked for.
func (s *scene) watchDemand(ctx context.Context, name string) func() int32 {
	GinkgoHelper()
	budgets := c.Clientset.PolicyV1().PodDisruptionBudgets(s.namespace)
	budget := must(budgets.Get(ctx, name, metav1.GetOptions{}))
	watcher := must(budgets.Watch(ctx, metav1.SingleObject(budget.ObjectMeta)))
	DeferCleanup(watcher.Stop)
	var lowest atomic.Int32
	lowest.Store(budget.Status.DesiredHealthy)
	go func() {
		for event := range watcher.ResultChan() {
			if budget, ok := event.Object.(*policyv1.PodDisruptionBudget); ok {
				lowest.Store(min(lowest.Load(), budget.Status.DesiredHealthy))
			}
		}
	}()
	return lowest.Load
}
