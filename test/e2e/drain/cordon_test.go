package drain_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

var _ = Describe("a cordon", func() {
	var s *scene
	BeforeEach(func(ctx context.Context) { s = newScene(ctx) })

	It("is lifted by its owner alone", func(ctx context.Context) {
		Expect(drain.Cordon(ctx, c.Clientset, s.node, "first")).To(Succeed())
		Expect(drain.Cordon(ctx, c.Clientset, s.node, "second")).To(Succeed())
		Expect(drain.Uncordon(ctx, c.Clientset, s.node, "second")).To(Succeed())
		Expect(drain.CordonOwner(s.liveNode(ctx))).To(Equal("first"))

		Expect(drain.Uncordon(ctx, c.Clientset, s.node, "first")).To(Succeed())
		Expect(s.cordoned(ctx)).To(BeFalse())
		Expect(s.liveNode(ctx).Annotations).NotTo(HaveKey(drain.OwnerAnnotation))
	})

	It("is no longer ours once someone has uncordoned and cordoned again", func(ctx context.Context) {
		Expect(drain.Cordon(ctx, c.Clientset, s.node, "us")).To(Succeed())
		s.kubectlCordon(ctx, false)
		s.kubectlCordon(ctx, true)
		Expect(drain.CordonOwner(s.liveNode(ctx))).To(BeEmpty())
		Expect(drain.Uncordon(ctx, c.Clientset, s.node, "us")).To(Succeed())
		Expect(s.cordoned(ctx)).To(BeTrue())
	})

	It("is needed for a pass", func(ctx context.Context) {
		pod := s.start(ctx, "web", 1, s.deployment("web", 1))[0]
		_, err := drain.Pass(ctx, c.Clientset, s.node, drain.Options{})
		Expect(err).To(MatchError(drain.ErrNotCordoned))
		s.expectAsBefore(ctx, &pod)
	})

	Context("when the drain fails", func() {
		blocked := HaveField("State", drain.Blocked)
		BeforeEach(func(ctx context.Context) { s.startSingle(ctx, s.deployment("web", 1)) })

		It("stays if an administrator set it", func(ctx context.Context) {
			s.kubectlCordon(ctx, true)
			run := s.drain(ctx, drain.Options{})
			run.holds(blocked)
			run.interrupt()
			Expect(s.cordoned(ctx)).To(BeTrue())
		})

		It("stays if an earlier drain succeeded, until its owner lifts it", func(ctx context.Context) {
			s.drain(ctx, drain.Options{Owner: "rebooter", Leave: func(*corev1.Pod) bool { return true }}).succeeds()
			s.expectUnmarked(ctx)
			run := s.drain(ctx, drain.Options{Owner: "rebooter"})
			run.holds(blocked)
			run.interrupt()
			Expect(drain.CordonOwner(s.liveNode(ctx))).To(Equal("rebooter"))
			Expect(drain.Uncordon(ctx, c.Clientset, s.node, "rebooter")).To(Succeed())
			Expect(s.cordoned(ctx)).To(BeFalse())
		})

		It("is lifted if a killed drain left it", func(ctx context.Context) {
			killed := c.Command(ctx, "nodegate", "drain", s.node, "--on-blocked=wait")
			Expect(killed.Start()).To(Succeed())
			Eventually(s.cordoned).WithArguments(ctx).Should(BeTrue())
			Expect(killed.Process.Kill()).To(Succeed())
			Expect(killed.Wait()).NotTo(Succeed())
			run := s.drain(ctx, drain.Options{Owner: "nodegate drain"})
			run.holds(blocked)
			run.interrupt()
			Expect(s.cordoned(ctx)).To(BeFalse())
			s.expectUnmarked(ctx)
		})

		It("is lifted even if the first try fails", func(ctx context.Context) {
			var patches atomic.Int32
			run := startDrain(ctx, through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
				if request.Method == http.MethodPatch && strings.Contains(request.URL.Path, "/nodes/") && s.cordoned(ctx) && patches.Add(1) == 1 {
					return reply(apierrors.NewInternalError(errors.New("etcd is away")))
				}
				return send(request)
			}), s.node, drain.Options{})
			Eventually(s.cordoned).WithArguments(ctx).Should(BeTrue())
			run.interrupt()
			Expect(patches.Load()).To(BeNumerically(">", 1))
			Expect(s.cordoned(ctx)).To(BeFalse())
		})

		It("is not put back after someone has lifted it", func(ctx context.Context) {
			run := s.drain(ctx, drain.Options{})
			Eventually(s.cordoned).WithArguments(ctx).Should(BeTrue())
			s.kubectlCordon(ctx, false)
			Expect(run.wait()).To(MatchError(drain.ErrNotCordoned))
			Expect(s.cordoned(ctx)).To(BeFalse())
		})

		It("goes with a node that is deleted", func(ctx context.Context) {
			run := s.drain(ctx, drain.Options{})
			Eventually(s.cordoned).WithArguments(ctx).Should(BeTrue())
			Expect(c.Client.Delete(ctx, s.liveNode(ctx))).To(Succeed())
			Expect(run.wait()).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
		})
	})
})
