package drain_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

// detachAsReleased makes the write with which version 0.1.0 began a surge.
func detachAsReleased(ctx context.Context, pod *corev1.Pod, since time.Time) {
	GinkgoHelper()
	owners := slices.Clone(pod.OwnerReferences)
	owners[0].Controller = new(false)
	record := fmt.Sprintf(`{"hash":%q,"since":%q}`, pod.Labels["pod-template-hash"], since.UTC().Format(time.RFC3339Nano))
	merge(ctx, pod.DeepCopy(), `{"metadata":{"labels":{"pod-template-hash":null},"annotations":{"nodegate.dev/surge":%q},"ownerReferences":%s}}`,
		record, must(json.Marshal(owners)))
}

func (s *scene) events(ctx context.Context, reason string) []corev1.Event {
	GinkgoHelper()
	return must(c.Clientset.CoreV1().Events(s.namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=" + reason})).Items
}

var _ = Describe("a surge whose drain has died", func() {
	install := func(ctx context.Context, values string) {
		release := must(c.Install(ctx, cluster.InstallOptions{Values: values}))
		DeferCleanup(release.Uninstall)
	}
	// withSingle has no node for a replacement, so that a surge lasts.
	withSingle := func(ctx context.Context) (*scene, *corev1.Pod) {
		s := newScene(ctx)
		return s, s.startSingle(ctx, s.deployment("web", 1))
	}
	surging := ContainElement(HaveField("Labels", HaveKey(drain.SurgeLabel)))

	It("is handed back by the controller, which leaves the surge of a live drain alone", func(ctx context.Context) {
		live, _ := withSingle(ctx)
		run := live.drain(ctx, drain.Options{OnBlocked: surge.OnBlocked, SurgeTimeout: time.Hour})
		Eventually(live.pods).WithArguments(ctx, "web").Should(surging)

		dead, pod := withSingle(ctx)
		killed := c.Command(ctx, "nodegate", "drain", dead.node, "--surge-timeout=1h")
		Expect(killed.Start()).To(Succeed())
		Eventually(dead.pods).WithArguments(ctx, "web").Should(surging)
		Expect(killed.Process.Kill()).To(Succeed())
		Expect(killed.Wait()).NotTo(Succeed())

		old, oldPod := withSingle(ctx)
		old.kubectlCordon(ctx, true)
		detachAsReleased(ctx, oldPod, time.Now().Add(-time.Hour))
		recent, recentPod := withSingle(ctx)
		recent.kubectlCordon(ctx, true)
		detachAsReleased(ctx, recentPod, time.Now())

		install(ctx, "")
		old.expectAsBefore(ctx, oldPod)
		Eventually(dead.events, 2*patience, time.Second).WithArguments(ctx, "SurgeAbandoned").Should(
			ConsistOf(And(HaveField("InvolvedObject.UID", pod.UID), HaveField("Message", ContainSubstring("handed back")))))
		dead.expectAsBefore(ctx, pod)
		Expect(dead.cordoned(ctx)).To(BeTrue())

		Consistently(live.events).WithArguments(ctx, "SurgeAbandoned").Should(BeEmpty())
		Expect(recent.events(ctx, "SurgeAbandoned")).To(BeEmpty())
		live.addNode(ctx)
		run.succeeds()
		Expect(live.events(ctx, "Surging")).To(HaveLen(1))
	})

	It("is only reported by an install that may not patch pods", func(ctx context.Context) {
		s, _ := withSingle(ctx)
		Expect(drain.Cordon(ctx, c.Clientset, s.node, "test")).To(Succeed())
		must(drain.Pass(ctx, c.Clientset, s.node, surge))
		s.kubectlCordon(ctx, false)
		install(ctx, "upgrader: {enabled: false}")
		Eventually(s.events).WithArguments(ctx, "SurgeAbandoned").Should(ContainElement(HaveField("Message", ContainSubstring("drained again"))))
		Expect(s.pods(ctx, "web")).To(surging)
	})
})
