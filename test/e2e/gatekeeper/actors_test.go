package gatekeeper_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	gomegatypes "github.com/onsi/gomega/types"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodegate/nodegate/test/cluster"
)

// actor is a user, with the things that users do to nodes.
type actor struct {
	*cluster.User
	name string
}

func newActor(ctx context.Context, name string, clusterRoles ...string) actor {
	GinkgoHelper()
	for _, role := range clusterRoles {
		grant(ctx, role, name)
	}
	return actor{must(c.As(name)), name}
}

// grant waits until the API server's authorizer has heard of the binding.
func grant(ctx context.Context, clusterRole, user string) {
	GinkgoHelper()
	Expect(c.Grant(ctx, clusterRole, user)).To(Succeed())
	rule := must(c.Clientset.RbacV1().ClusterRoles().Get(ctx, clusterRole, metav1.GetOptions{})).Rules[0]
	may := &authorizationv1.ResourceAttributes{Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]}
	if len(rule.ResourceNames) > 0 {
		may.Name = rule.ResourceNames[0]
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: may}}
	Eventually(c.Clientset.AuthorizationV1().SubjectAccessReviews().Create).WithArguments(ctx, review, metav1.CreateOptions{}).
		Should(HaveField("Status.Allowed", true))
}

func (a actor) patchNode(ctx context.Context, node, patch string, dryRun ...string) error {
	_, err := a.Clientset.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun})
	return err
}

func (a actor) cordon(ctx context.Context, node string, dryRun ...string) error {
	return a.patchNode(ctx, node, `{"spec":{"unschedulable":true}}`, dryRun...)
}

func (a actor) uncordon(ctx context.Context, node string) error {
	return a.patchNode(ctx, node, `{"spec":{"unschedulable":null}}`)
}

func (a actor) taint(ctx context.Context, node, key string, effect corev1.TaintEffect) error {
	return a.patchNode(ctx, node, fmt.Sprintf(`{"spec":{"taints":[{"key":%q,"effect":%q}]}}`, key, effect))
}

func (a actor) breakGlass(ctx context.Context, node, reason string) error {
	return a.patchNode(ctx, node, fmt.Sprintf(`{"metadata":{"annotations":{"nodegate.dev/break-glass":%q}},"spec":{"unschedulable":true}}`, reason))
}

func (a actor) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	return a.Clientset.CoreV1().Pods(pod.Namespace).EvictV1(ctx, eviction)
}

// drain is kubectl's. It leaves nodegate's own pods, whose budget would only slow the test.
func (a actor) drain(ctx context.Context, args ...string) cluster.Result {
	return a.Kubectl(ctx, append([]string{"drain", "--force", "--ignore-daemonsets", "--pod-selector=app"}, args...)...)
}

func beRefused(fragments ...string) gomegatypes.GomegaMatcher {
	return And(MatchError(apierrors.IsForbidden, "is forbidden"), MatchError(say(append(fragments, "nodegate.dev\" denied")...)))
}

func say(fragments ...string) gomegatypes.GomegaMatcher {
	matchers := make([]gomegatypes.GomegaMatcher, len(fragments))
	for i, fragment := range fragments {
		matchers[i] = ContainSubstring("%s", fragment)
	}
	return And(matchers...)
}

func getNode(ctx context.Context, name string) *corev1.Node {
	GinkgoHelper()
	return must(c.Clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}))
}

func newPod(name string) *corev1.Pod {
	template := cluster.PodTemplate(name)
	template.Namespace, template.Name = namespace, name
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// runPod starts a bare pod on a node.
func runPod(ctx context.Context, name, node string) *corev1.Pod {
	GinkgoHelper()
	pod := newPod(name)
	pod.Spec.NodeName = node
	Expect(c.Create(ctx, pod)).To(Succeed())
	return &must(c.AwaitReady(ctx, namespace, name, 1))[0]
}

func untouched(ctx context.Context, pod *corev1.Pod) bool {
	live, err := c.Clientset.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	return err == nil && live.UID == pod.UID && live.DeletionTimestamp == nil
}

// upgradeJob runs until finishJob is called.
func upgradeJob(in, name, target string) *batchv1.Job {
	job := cluster.Job(in, name)
	job.Labels = map[string]string{"nodegate.dev/upgrade": "true"}
	job.Annotations = map[string]string{"nodegate.dev/target-node": target}
	job.Spec.Template.Annotations[cluster.NeverEnds] = "true"
	return job
}

// podOf waits until the scheduler has placed a Job's pod.
func podOf(ctx context.Context, job *batchv1.Job) *corev1.Pod {
	GinkgoHelper()
	var pods []corev1.Pod
	Eventually(func() []corev1.Pod {
		pods = must(c.Pods(ctx, job.Namespace, job.Name))
		return pods
	}).Should(ConsistOf(HaveField("Spec.NodeName", Not(BeEmpty()))))
	return &pods[0]
}

func finishJob(ctx context.Context, job *batchv1.Job) {
	GinkgoHelper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, cluster.NeverEnds)
	must(c.Clientset.CoreV1().Pods(job.Namespace).Patch(ctx, podOf(ctx, job).Name, types.MergePatchType, patch, metav1.PatchOptions{}))
	Eventually(func() *metav1.Time {
		return must(c.Clientset.BatchV1().Jobs(job.Namespace).Get(ctx, job.Name, metav1.GetOptions{})).Status.CompletionTime
	}).ShouldNot(BeNil())
}

// events polls the messages of the Events about a node that have a reason.
func events(ctx context.Context, node, reason string) func() []string {
	selector := fmt.Sprintf("involvedObject.uid=%s,reason=%s", getNode(ctx, node).UID, reason)
	return func() (messages []string) {
		for _, event := range must(c.Clientset.CoreV1().Events("default").List(ctx, metav1.ListOptions{FieldSelector: selector})).Items {
			messages = append(messages, event.Message)
		}
		return messages
	}
}
