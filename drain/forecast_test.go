package drain_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodegate/nodegate/drain"
)

func testNode() *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}} }

func testMeta(name, ownerKind, ownerName string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), Annotations: map[string]string{}}
	if ownerKind != "" {
		meta.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: ownerKind, Name: ownerName, UID: types.UID(ownerName), Controller: new(true)},
		}
	}
	return meta
}

func testPod(name, ownerKind, ownerName string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: testMeta(name, ownerKind, ownerName),
		Spec:       corev1.PodSpec{NodeName: "worker-1"},
		Status: corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
}

// shop is one Ready replica under minAvailable: 1, drained with surge,delete.
type shop struct {
	pod        *corev1.Pod
	deployment *appsv1.Deployment
	budget     *policyv1.PodDisruptionBudget
	more       []runtime.Object
	opts       drain.Options
}

// failSurge leaves the note of a surge that failed so long after the drain began.
func (s *shop) failSurge(after time.Duration) {
	s.opts.Started = time.Now().Add(-time.Hour)
	s.pod.Annotations["nodegate.dev/surge"] = `{"failed": "Unschedulable", "detail": "there was no room", "since": "` +
		s.opts.Started.Add(after).Format(time.RFC3339) + `"}`
}

func newShop() *shop {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	s := &shop{
		pod:        testPod("web-1-a", "ReplicaSet", "web-1"),
		deployment: &appsv1.Deployment{ObjectMeta: testMeta("web", "", ""), Spec: appsv1.DeploymentSpec{Selector: selector}},
		budget: &policyv1.PodDisruptionBudget{
			ObjectMeta: testMeta("web", "", ""),
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector.DeepCopy()},
			Status:     policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 1, DesiredHealthy: 1, ExpectedPods: 1},
		},
		more: []runtime.Object{testNode(), &appsv1.ReplicaSet{ObjectMeta: testMeta("web-1", "Deployment", "web")}},
		opts: drain.Options{OnBlocked: []drain.Action{drain.Surge, drain.Delete}},
	}
	s.pod.Labels = map[string]string{"app": "web", "pod-template-hash": "1"}
	return s
}

// addPeer adds a Ready pod of the same ReplicaSet on another node.
func (s *shop) addPeer() *corev1.Pod {
	peer := testPod("web-1-b", "ReplicaSet", "web-1")
	peer.Labels, peer.Spec.NodeName = maps.Clone(s.pod.Labels), "worker-2"
	s.budget.Status.CurrentHealthy++
	s.more = append(s.more, peer)
	return peer
}

// statefulPair makes the pod one of two that have a volume each, and cannot be spared.
func (s *shop) statefulPair() {
	s.claim(corev1.ReadWriteOnce)
	s.addPeer()
	s.deployment.Spec.Replicas, s.budget.Status.DesiredHealthy = new(int32(2)), 2
}

func (s *shop) mount(source corev1.VolumeSource, readOnly bool) {
	s.pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	s.pod.Spec.Containers = []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "data", ReadOnly: readOnly}}}}
}

func (s *shop) claim(mode corev1.PersistentVolumeAccessMode) {
	s.mount(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}, false)
	s.more = append(s.more, &corev1.PersistentVolumeClaim{
		ObjectMeta: testMeta("data", "", ""),
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{mode}},
	})
}

func (s *shop) shareBudgetWithShortStatefulSet() {
	pod := testPod("db-0", "StatefulSet", "db")
	pod.Labels, pod.Spec.NodeName = map[string]string{"app": "db"}, "worker-2"
	s.budget.Spec.Selector = &metav1.LabelSelector{}
	s.budget.Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 2, DesiredHealthy: 2, ExpectedPods: 2}
	s.more = append(s.more, pod, &appsv1.StatefulSet{
		ObjectMeta: testMeta("db", "", ""),
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}},
	})
}

var operator = []metav1.OwnerReference{{APIVersion: "ceph.rook.io/v1", Kind: "CephCluster", Name: "ceph"}}

var bulkDelete = map[string]string{drain.OnBlockedAnnotation: "delete", drain.OnBlockedDefaultAnnotation: "delete"}

var forecasts = map[string]struct {
	change func(*shop)
	state  drain.State
	says   string
}{
	"zero by arithmetic": {func(*shop) {}, drain.Surging, "although Deployment web is fully Ready"},
	"the zero options":   {func(s *shop) { s.opts = drain.Options{} }, drain.Blocked, "allow surge with --on-blocked"},
	"room in the budget": {func(s *shop) { s.budget.Status.DesiredHealthy, s.budget.Status.DisruptionsAllowed = 0, 1 }, drain.Evicting, ""},
	"room that a spare replica is about to take with it": {func(s *shop) { s.addPeer(); s.budget.Status.DisruptionsAllowed = 1 }, drain.Waiting, "catch up"},
	"room that another pod's surge made": {func(s *shop) {
		peer := s.addPeer()
		peer.Labels[drain.SurgeLabel], peer.OwnerReferences = "true", testMeta("", "Deployment", "other").OwnerReferences
		s.budget.Status.DisruptionsAllowed = 1
	}, drain.Waiting, "web-1-b is being replaced"},
	"a Pending pod":   {func(s *shop) { s.pod.Status = corev1.PodStatus{Phase: corev1.PodPending} }, drain.Evicting, ""},
	"a finished pod":  {func(s *shop) { s.pod.Status.Phase, s.pod.OwnerReferences = corev1.PodFailed, nil }, drain.Gone, "has finished"},
	"a static pod":    {func(s *shop) { s.pod.Annotations[corev1.MirrorPodAnnotationKey] = "x" }, drain.Skipped, "static"},
	"a misspelt rule": {func(s *shop) { s.pod.Annotations[drain.RuleAnnotation] = "skp" }, drain.Blocked, "skip, wait-completed or evict"},

	"no selector":                   {func(s *shop) { s.budget.Spec.Selector = nil }, drain.Evicting, ""},
	"an empty selector":             {func(s *shop) { s.budget.Spec.Selector = &metav1.LabelSelector{} }, drain.Surging, ""},
	"a budget in another namespace": {func(s *shop) { s.budget.Namespace = "other" }, drain.Evicting, ""},
	"an expression that leaves the pod out": {func(s *shop) {
		s.budget.Spec.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "role", Operator: metav1.LabelSelectorOpExists}}
	}, drain.Evicting, ""},

	"a missing replica":        {func(s *shop) { s.deployment.Spec.Replicas = new(int32(2)) }, drain.Waiting, "1 of 2 replicas Ready"},
	"a degraded sharer":        {(*shop).shareBudgetWithShortStatefulSet, drain.Waiting, "StatefulSet db has 1 of 2"},
	"a budget not yet read":    {func(s *shop) { s.budget.Generation = 2 }, drain.Waiting, "catch up"},
	"a budget counting behind": {func(s *shop) { s.budget.Status.CurrentHealthy = 0 }, drain.Waiting, "catch up"},
	"an eviction in flight":    {func(s *shop) { s.budget.Status.DesiredHealthy = 0 }, drain.Waiting, "catch up"},
	"an eviction cut short":    {func(s *shop) { s.budget.Status.DisruptedPods = map[string]metav1.Time{s.pod.Name: {}} }, drain.Waiting, "two minutes"},

	"an operator's workload with data": {func(s *shop) { s.claim(corev1.ReadWriteOnce); s.deployment.OwnerReferences = operator }, drain.Waiting, "CephCluster ceph"},
	"an operator's budget over data":   {func(s *shop) { s.claim(corev1.ReadWriteOnce); s.budget.OwnerReferences = operator }, drain.Waiting, "CephCluster ceph"},
	"an operator's stateless workload": {func(s *shop) { s.deployment.OwnerReferences = operator }, drain.Blocked, "nodegate.dev/on-blocked=surge"},
	"an operator's stateless workload with a replica down": {func(s *shop) {
		s.deployment.OwnerReferences, s.deployment.Spec.Replicas = operator, new(int32(2))
	}, drain.Waiting, "CephCluster ceph"},
	"a stateful pair": {(*shop).statefulPair, drain.Blocked, "quorum"},
	"a stateful pair, and a default added in bulk": {func(s *shop) { s.statefulPair(); s.deployment.Annotations = bulkDelete }, drain.Blocked, "quorum"},
	"a stateful pair, annotated":                   {func(s *shop) { s.statefulPair(); s.deployment.Annotations[drain.OnBlockedAnnotation] = "delete" }, drain.Deleting, ""},
	"an operator's workload, annotated": {func(s *shop) {
		s.deployment.OwnerReferences, s.deployment.Annotations[drain.OnBlockedAnnotation] = operator, "delete"
	}, drain.Deleting, ""},
	"an operator's budget, and a default added in bulk": {func(s *shop) {
		s.budget.OwnerReferences, s.deployment.Annotations = operator, bulkDelete
	}, drain.Blocked, "CephCluster ceph"},
	"an ordinary budget, and a default added in bulk": {func(s *shop) { s.deployment.Annotations = bulkDelete }, drain.Deleting, ""},
	"a degraded workload, annotated": {func(s *shop) {
		s.deployment.Spec.Replicas, s.deployment.Annotations[drain.OnBlockedAnnotation] = new(int32(2)), "delete"
	}, drain.Waiting, "1 of 2"},
	"a pod's annotation over its workload's": {func(s *shop) {
		s.pod.Annotations[drain.OnBlockedAnnotation], s.deployment.Annotations[drain.OnBlockedAnnotation] = "wait", "delete"
	}, drain.Blocked, ""},
	"a misspelt annotation": {func(s *shop) { s.deployment.Annotations[drain.OnBlockedAnnotation] = "serge" }, drain.Blocked, `unknown action "serge"`},
	"a forced bare pod":     {func(s *shop) { s.pod.OwnerReferences, s.opts.Force = nil, true }, drain.Blocked, "annotate the pod"},
	"a budget that cannot be computed": {func(s *shop) {
		s.budget.Status.Conditions = []metav1.Condition{{Type: "DisruptionAllowed", Reason: "SyncFailed", Message: "no scale"}}
	}, drain.Blocked, "cannot be computed: no scale"},

	"a surge that failed in this drain":       {func(s *shop) { s.failSurge(time.Minute) }, drain.Deleting, "no surge, as there was no room"},
	"a surge that failed in an earlier drain": {func(s *shop) { s.failSurge(-time.Minute) }, drain.Surging, ""},
	"a surge that failed, and no drain under way": {func(s *shop) {
		s.failSurge(time.Minute)
		s.opts.Started = time.Time{}
	}, drain.Surging, ""},

	"Recreate": {func(s *shop) { s.deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }, drain.Deleting, "its strategy is Recreate"},
	"no maxSurge": {func(s *shop) {
		s.deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse("0%"))}
	}, drain.Deleting, "its maxSurge is 0"},
	"a budget on the hash":  {func(s *shop) { s.budget.Spec.Selector.MatchLabels = s.pod.Labels }, drain.Surging, ""},
	"a budget wanting more": {func(s *shop) { s.budget.Status.DesiredHealthy = 2 }, drain.Deleting, "wants 2 pods and there are 1"},
	"a volume for one node": {func(s *shop) { s.claim(corev1.ReadWriteOnce) }, drain.Deleting, "volume data cannot be shared"},
	"a shared volume":       {func(s *shop) { s.claim(corev1.ReadWriteMany) }, drain.Surging, ""},
	"a written host path":   {func(s *shop) { s.mount(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}}, false) }, drain.Deleting, "volume data"},
	"a read-only host path": {func(s *shop) { s.mount(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}}, true) }, drain.Surging, ""},
}

func TestTheForecastTellsWhyABudgetIsZeroAndOnlyReads(t *testing.T) {
	for name, test := range forecasts {
		t.Run(name, func(t *testing.T) {
			s := newShop()
			test.change(s)
			client := fake.NewClientset(slices.Concat(s.more, []runtime.Object{s.pod, s.deployment, s.budget})...)
			result, err := drain.Forecast(t.Context(), client, "worker-1", s.opts)
			if err != nil || len(result.Pods) != 1 {
				t.Fatalf("got %+v, %v", result, err)
			}
			if got := result.Pods[0]; got.State != test.state || !strings.Contains(got.String(), test.says) {
				t.Errorf("got %s, %q; want %s, saying %q", got.State, got, test.state, test.says)
			}
			for _, action := range client.Actions() {
				if patch, is := action.(clienttesting.PatchActionImpl); is && len(patch.PatchOptions.DryRun) > 0 {
					continue
				}
				if verb := action.GetVerb(); verb != "list" && verb != "get" {
					t.Errorf("a forecast did %v", action)
				}
			}
		})
	}
}

// FuzzAnnotations covers what anyone who may edit a pod can write for a drain to read.
func FuzzAnnotations(f *testing.F) {
	f.Add("", "", `{"failed": "Unschedulable", "detail": "there was no room", "since": "2999-01-01T00:00:00Z"}`)
	f.Add("evict", "surge", `{"hash": "1", "siblings": [null], "leaseSeconds": -1}`)
	f.Add("later", "delete,", "[")
	f.Fuzz(func(t *testing.T, rule, onBlocked, surge string) {
		s := newShop()
		s.pod.Annotations = map[string]string{drain.RuleAnnotation: rule, drain.OnBlockedAnnotation: onBlocked, "nodegate.dev/surge": surge}
		client := fake.NewClientset(append(s.more, s.pod, s.deployment, s.budget)...)
		result, err := drain.Forecast(t.Context(), client, "worker-1", drain.Options{SkipImpact: true})
		if err != nil || len(result.Pods) != 1 {
			t.Fatalf("got %v, %v", result, err)
		}
		actions, _ := drain.ParseActions(onBlocked)
		if state := result.Pods[0].State; state == drain.Evicting || state == drain.Deleting && !slices.Contains(actions, drain.Delete) {
			t.Errorf("the pod gets past its budget: %v", result.Pods[0])
		}
		if summary := result.Summary(); len(summary) >= 2000 || strings.Contains(summary, "\n") {
			t.Errorf("the summary is not one short line: %q", summary)
		}
	})
}
