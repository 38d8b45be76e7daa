package drain_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/test/cluster"
)

// admit registers a real admission webhook for what is created in a namespace. It
// refuses with the code that answer returns, or allows if that is zero.
func admit(ctx context.Context, namespace, resource string, answer func(*admissionv1.AdmissionRequest) int32) {
	GinkgoHelper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return // The API server has hung up.
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if code := answer(review.Request); code != 0 {
			review.Response.Allowed, review.Response.Result = false, &metav1.Status{Code: code, Message: "the operator will move it"}
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	DeferCleanup(server.Close)
	configuration := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "operator.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			}},
		}},
	}
	Expect(c.Create(ctx, configuration)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return c.Client.Delete(ctx, configuration) })
}

// slowPodCreation plays a pod webhook that takes its time.
func (s *scene) slowPodCreation(ctx context.Context, delay time.Duration) {
	GinkgoHelper()
	var called atomic.Bool
	admit(ctx, s.namespace, "pods", func(request *admissionv1.AdmissionRequest) int32 {
		if called.Store(true); !*request.DryRun {
			time.Sleep(delay)
		}
		return 0
	})
	Eventually(func() bool { return c.Client.Create(ctx, s.barePod("probe"), client.DryRunAll) == nil && called.Load() }).Should(BeTrue())
}

// onEviction answers the pod's evictions, and lets dry runs through.
func onEviction(ctx context.Context, pod *corev1.Pod, answer func() int32) {
	GinkgoHelper()
	var called atomic.Bool
	admit(ctx, pod.Namespace, "pods/eviction", func(request *admissionv1.AdmissionRequest) int32 {
		if called.Store(true); *request.DryRun {
			return 0
		}
		return answer()
	})
	Eventually(func() bool {
		c.Clientset.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			Param("dryRun", "All").Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}}).Do(ctx)
		return called.Load()
	}).Should(BeTrue())
}

// Each spec plays an operator's part, and lets the drain do its worst.
var _ = Describe("a pod that an operator guards", func() {
	var s *scene
	BeforeEach(func(ctx context.Context) { s = newScene(ctx) })

	It("is waited for until a database's primary role moves", func(ctx context.Context) {
		primary, budget := ownedBy("Cluster", s.barePod("db")), cluster.MinAvailable(s.namespace, "db", "1")
		primary.Labels["role"], budget.Spec.Selector.MatchLabels["role"] = "primary", "primary"
		s.start(ctx, "db", 1, primary, budget)

		run := s.drain(ctx, wholeLadder)
		run.holds(verdict(drain.Waiting, drain.ReasonOperatorGuard, "budget db", "Cluster main"))
		Expect(s.cordoned(ctx)).To(BeTrue(), "the cordon is what starts a switchover")

		merge(ctx, primary, `{"metadata":{"labels":{"role":"replica"}}}`)
		Expect(run.succeeds().Pods).To(ConsistOf(verdict(drain.Gone, "", "was evicted")))
	})

	It("is waited for while its budget selects the primary, though no custom resource owns anything", func(ctx context.Context) {
		budget := cluster.MinAvailable(s.namespace, "db", "1")
		budget.Spec.Selector.MatchLabels["role"] = "primary"
		primary := &s.start(ctx, "db", 1, s.statefulSet("db", 1))[0]
		merge(ctx, primary, `{"metadata":{"labels":{"role":"primary"}}}`)
		s.start(ctx, "db", 1, budget)
		s.addNode(ctx)

		run := s.drain(ctx, wholeLadder)
		run.holds(And(verdict(drain.Waiting, drain.ReasonOperatorGuard, "primary"), HaveField("String()", Not(ContainSubstring("delete")))))
		s.expectAsBefore(ctx, primary)
		merge(ctx, primary, `{"metadata":{"labels":{"role":"replica"}}}`)
		Expect(run.succeeds().Pods).To(ConsistOf(verdict(drain.Gone, "", "was evicted")))
	})

	It("is blocked if it is stateless, and moves by the annotation that the remedy names", func(ctx context.Context) {
		gateway := ownedBy("Gateway", s.deployment("gateway", 1))
		s.start(ctx, "gateway", 1, gateway, ownedBy("Gateway", cluster.MinAvailable(s.namespace, "gateway", "1")))
		s.addNode(ctx)
		dryRun := c.Nodegate(ctx, "drain", s.node, "--dry-run")
		Expect(dryRun.ExitCode).To(Equal(2))
		Expect(dryRun.Stdout).To(ContainSubstring("annotate Deployment gateway with nodegate.dev/on-blocked=surge"))

		merge(ctx, gateway, `{"metadata":{"annotations":{%q:"surge"}}}`, drain.OnBlockedAnnotation)
		fewestReady := s.watchReady(ctx, "gateway")
		s.drain(ctx, surge).succeeds()
		Expect(fewestReady()).To(Equal(1))
	})

	It("does not hold up the pods whose leaving frees it", func(ctx context.Context) {
		budget := cluster.MinAvailable(s.namespace, "storage", "1")
		s.start(ctx, "storage", 1, ownedBy("InstanceManager", s.barePod("storage")), budget)
		s.start(ctx, "web", 1, s.deployment("web", 1))
		metrics := s.deployment("metrics", 1)
		metrics.Spec.Template.Spec.PriorityClassName = "system-cluster-critical"
		s.start(ctx, "metrics", 1, metrics)

		run := s.drain(ctx, wholeLadder)
		run.holds(verdict(drain.Gone, "", "/web-"))
		run.holds(verdict(drain.Gone, "", "/metrics-"))
		Expect(run.pods()).To(ContainElement(verdict(drain.Waiting, drain.ReasonOperatorGuard)))

		Expect(c.Client.Delete(ctx, budget)).To(Succeed())
		run.succeeds()
	})

	It("is not deleted, though it looks like any single replica with a volume, and its budgets are read afresh", func(ctx context.Context) {
		osd := ownedBy("CephCluster", s.deployment("osd", 1))
		s.mountClaim(ctx, &osd.Spec.Template.Spec, "data", nil)
		pod := s.start(ctx, "osd", 1, osd)[0]
		s.addNode(ctx)
		Expect(must(drain.Forecast(ctx, c.Clientset, s.node, wholeLadder)).Pods).To(ConsistOf(verdict(drain.Evicting, "")))

		// The budget appears between the drain's reading and its eviction.
		budget := cluster.MaxUnavailable(s.namespace, "osd", "0")
		var created atomic.Bool
		run := startDrain(ctx, through(func(request *http.Request, send cluster.Send) (*http.Response, error) {
			if isEviction(request) && !created.Swap(true) {
				s.start(ctx, "osd", 1, budget.DeepCopy())
			}
			return send(request)
		}), s.node, wholeLadder)
		run.holds(verdict(drain.Waiting, drain.ReasonOperatorGuard, "CephCluster main"))
		s.expectAsBefore(ctx, &pod)

		Expect(c.Client.Delete(ctx, budget)).To(Succeed())
		run.succeeds()
	})

	It("is asked to go at a budget of zero, and counts as gone once it finishes", func(ctx context.Context) {
		vm := ownedBy("VirtualMachineInstance", s.barePod("vm"))
		vm.Finalizers = []string{"example.com/vm"}
		s.startSingle(ctx, vm)
		var migrating atomic.Bool
		onEviction(ctx, vm, func() int32 { migrating.Store(true); return 0 })

		run := s.drain(ctx, wholeLadder)
		Eventually(migrating.Load).Should(BeTrue())
		must(c.Clientset.CoreV1().Pods(s.namespace).Patch(ctx, "vm", types.MergePatchType,
			[]byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status"))
		run.succeeds()
	})

	DescribeTable("is asked again while a webhook refuses, and the refusal is shown", func(ctx context.Context, code int) {
		broker := s.start(ctx, "kafka", 1, s.statefulSet("kafka", 1))[0]
		spare := s.addNode(ctx)
		var refusals atomic.Int32
		onEviction(ctx, &broker, func() int32 { refusals.Add(1); return int32(code) })

		run := s.drain(ctx, wholeLadder)
		Eventually(refusals.Load).Should(BeNumerically(">=", 3))
		Expect(run.pods()).To(ConsistOf(verdict(drain.Waiting, drain.ReasonRefused, "the operator will move it")))

		Expect(c.Client.Delete(ctx, &broker)).To(Succeed())
		run.succeeds()
		Expect(s.start(ctx, "kafka", 1)).To(ConsistOf(HaveField("Spec.NodeName", spare)))
	}, Entry("with 400", 400), Entry("with 403", 403), Entry("with 429", 429), Entry("with 500", 500))

	It("is not deleted past a webhook's refusal", func(ctx context.Context) {
		pod := s.startSingle(ctx, s.statefulSet("kafka", 1))
		onEviction(ctx, pod, func() int32 { return http.StatusTooManyRequests })
		s.drain(ctx, wholeLadder).holds(verdict(drain.Waiting, drain.ReasonRefused))
		s.expectAsBefore(ctx, pod)
	})
})
