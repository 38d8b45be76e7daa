package drain_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

// documentedRules are the permissions that the package's documentation lists, the eviction last.
var documentedRules = []rbacv1.PolicyRule{
	{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get", "list", "watch", "patch"}},
	{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list", "watch", "patch", "delete"}},
	{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create"}},
	{APIGroups: []string{""}, Resources: []string{"persistentvolumeclaims"}, Verbs: []string{"get", "list", "watch"}},
	{APIGroups: []string{""}, Resources: []string{"persistentvolumes"}, Verbs: []string{"get"}},
	{APIGroups: []string{"policy"}, Resources: []string{"poddisruptionbudgets"}, Verbs: []string{"list", "watch"}},
	{APIGroups: []string{"apps"}, Resources: []string{"deployments", "replicasets", "statefulsets"}, Verbs: []string{"get", "list", "watch"}},
	{APIGroups: []string{"storage.k8s.io"}, Resources: []string{"volumeattachments"}, Verbs: []string{"list", "watch"}},
	{APIGroups: []string{""}, Resources: []string{"pods/eviction"}, Verbs: []string{"create"}},
}

func (s *scene) userWith(ctx context.Context, rules []rbacv1.PolicyRule) *cluster.User {
	GinkgoHelper()
	Expect(c.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Rules: rules})).To(Succeed())
	Expect(c.Grant(ctx, s.namespace, s.namespace)).To(Succeed())
	user := must(c.As(s.namespace))
	Eventually(func() error {
		_, err := user.Clientset.CoreV1().Nodes().Get(ctx, s.node, metav1.GetOptions{})
		return err
	}).Should(Succeed())
	return user
}

var _ = Describe("towards the API server, a drain", func() {
	var s *scene
	BeforeEach(func(ctx context.Context) { s = newScene(ctx) })

	It("needs only the documented permissions", func(ctx context.Context) {
		s.startSingle(ctx, s.deployment("web", 1))
		s.startSingle(ctx, s.statefulSet("db", 1))
		s.addNode(ctx)
		user := s.userWith(ctx, documentedRules)
		startDrain(ctx, user.Clientset, s.node, drain.Options{OnBlocked: wholeLadder.OnBlocked, WaitForVolumes: true}).succeeds()
	})

	It("fails at once without the right to evict, and uncordons", func(ctx context.Context) {
		s.start(ctx, "web", 1, s.deployment("web", 1))
		user := s.userWith(ctx, documentedRules[:len(documentedRules)-1])
		Expect(startDrain(ctx, user.Clientset, s.node, drain.Options{}).wait()).To(And(
			MatchError(ContainSubstring(`cannot create resource "pods/eviction"`)), Not(MatchError(drain.ErrBlocked))))
		Expect(s.cordoned(ctx)).To(BeFalse())
	})

	It("fails before the cordon without the right to read budgets", func(ctx context.Context) {
		s.start(ctx, "web", 1, s.deployment("web", 1))
		user := s.userWith(ctx, documentedRules[:2])
		Expect(startDrain(ctx, user.Clientset, s.node, drain.Options{}).wait()).To(MatchError(ContainSubstring("reading poddisruptionbudgets")))
	})

	It("bounds its concurrency, and pauses and slows down when load is shed", func(ctx context.Context) {
		web := s.deployment("web", 80)
		s.start(ctx, "web", 80, web)
		DeferCleanup(func(ctx context.Context) error { return c.Client.Delete(ctx, web) })
		var (
			mutex                   sync.Mutex
			shedAt                  time.Time
			shed, inFlight, busiest int
		)
		// Every eviction is turned away for as long as the first answer asks.
		run := startDrain(ctx, through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
			if !isEviction(request) {
				return send(request)
			}
			mutex.Lock()
			defer mutex.Unlock()
			if shed == 0 {
				shedAt = time.Now()
			}
			if time.Since(shedAt) < time.Second {
				shed++
				return reply(apierrors.NewTooManyRequests("too many requests", 1))
			}
			inFlight++
			busiest = max(busiest, inFlight)
			mutex.Unlock()
			defer func() { mutex.Lock(); inFlight-- }()
			return send(request)
		}), s.node, drain.Options{})
		run.succeeds()
		Expect(shed).To(BeNumerically("<=", 48))
		Expect(busiest).To(BeNumerically("<=", 24))
	})

	It("keeps its deadline through a slow client, hung calls and endless Retry-After", func(ctx context.Context) {
		s.start(ctx, "web", 6, s.deployment("web", 6))
		var evictions atomic.Int32
		config := cluster.Intercept(c.Config, func(request *http.Request, send cluster.Send) (*http.Response, error) {
			if !isEviction(request) {
				return send(request)
			}
			if evictions.Add(1) != 3 {
				return reply(apierrors.NewTooManyRequests("too many requests", 1))
			}
			<-request.Context().Done()
			return nil, request.Context().Err()
		})
		config.QPS, config.Burst = 5, 5
		deadline, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		run := startDrain(deadline, kubernetes.NewForConfigOrDie(config), s.node, drain.Options{})
		// The hung call, left to its own time limit, would take twice as long.
		Eventually(run.ended, 15*time.Second).Should(BeClosed())
		Expect(run.err).To(MatchError(context.DeadlineExceeded))
		Expect(s.cordoned(ctx)).To(BeFalse())
	})

	It("lets an eviction in flight finish when it is interrupted", func(ctx context.Context) {
		pod := s.start(ctx, "web", 1, s.deployment("web", 1))[0]
		life, interrupt := context.WithCancel(ctx)
		defer interrupt()
		run := startDrain(life, through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
			if isEviction(request) {
				interrupt()
			}
			return send(request)
		}), s.node, drain.Options{})
		Expect(run.wait()).To(MatchError(context.Canceled))
		Eventually(s.pods).WithArguments(ctx, "web").ShouldNot(ContainElement(HaveField("UID", pod.UID)))
	})

	It("rides out an outage", func(ctx context.Context) {
		s.startSingle(ctx, s.deployment("web", 1))
		var (
			down     atomic.Bool
			failures atomic.Int32
		)
		connections, cut := context.WithCancel(ctx)
		defer cut()
		run := startDrain(ctx, through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
			if down.Load() {
				failures.Add(1)
				return nil, errors.New("connection refused")
			}
			response, err := send(request)
			if err == nil && connections.Err() == nil {
				context.AfterFunc(connections, func() { _ = response.Body.Close() })
			}
			return response, err
		}), s.node, drain.Options{})
		run.holds(HaveField("State", drain.Blocked))

		down.Store(true)
		cut()
		Eventually(failures.Load).Should(BeNumerically(">", 0))
		Expect(c.Client.Delete(ctx, cluster.MinAvailable(s.namespace, "web", "1"))).To(Succeed())
		down.Store(false)
		run.succeeds()
	})
})
