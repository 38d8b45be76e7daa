package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
)

// frozenAdmitter judges by a freeze, on two nodes. It has refused every user a cordon of n1.
type frozenAdmitter struct {
	action   gates.Action
	notReady error
	// stored counts the reviews that would have had side effects.
	stored   int
	deadline time.Time
}

func (k *frozenAdmitter) Ready() error { return k.notReady }

func (k *frozenAdmitter) View(*gates.Node) (*gates.Policy, *gates.Snapshot) {
	return &gates.Policy{Action: k.action}, &gates.Snapshot{Overrides: []gates.Override{{Name: "holidays", State: gates.Closed}}}
}

func (k *frozenAdmitter) Admit(ctx context.Context, request gates.Request, _ slots.Holder) (slots.Decision, error) {
	k.deadline, _ = ctx.Deadline()
	k.stored++
	policy, snapshot := k.View(request.Node)
	return slots.Decision{Verdict: gates.Decide(policy, snapshot, request, time.Now())}, nil
}

func (*frozenAdmitter) Refresh(context.Context) error { return nil }

func (k *frozenAdmitter) RefusedCordons(string) map[string]time.Time {
	return map[string]time.Time{"n1": {}}
}

func (*frozenAdmitter) BeginDrain(context.Context, gates.Request) (bool, error) { return true, nil }

func (*frozenAdmitter) HasBegunDrain(_, _ string) bool { return false }

func (k *frozenAdmitter) Nodes() []*corev1.Node {
	ready := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
	return []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Status: ready}, {ObjectMeta: metav1.ObjectMeta{Name: "n2"}}}
}

func (k *frozenAdmitter) Node(name string) (*gates.Node, bool) {
	for _, node := range k.Nodes() {
		if node.Name == name {
			return gates.NodeOf(node), true
		}
	}
	return nil, false
}

var errRefused = errors.New("connection refused")

type absentCluster struct{}

func (absentCluster) pod(context.Context, string, string) (*corev1.Pod, error) {
	return nil, errRefused
}
func (absentCluster) plan(context.Context, string, string) (*plan, error) { return nil, errRefused }

func (absentCluster) mayChangeNodes(context.Context, authenticationv1.UserInfo, string) (bool, error) {
	return false, errRefused
}

func (absentCluster) jobsOfPlan(context.Context, string, string) ([]batchv1.Job, error) {
	return nil, errRefused
}

func handlersOf(k *frozenAdmitter) handlers {
	return newHandlers(Options{
		Admitter: k, Nodes: k, Configuration: func() (metav1.OwnerReference, bool) { return metav1.OwnerReference{}, true },
	}, absentCluster{})
}

type call struct {
	path, kind        string
	operation         admissionv1.Operation
	object, oldObject string
	dryRun            bool
}

func (c call) request() admissionv1.AdmissionRequest {
	raw := func(text string) runtime.RawExtension {
		if text == "" {
			return runtime.RawExtension{}
		}
		return runtime.RawExtension{Raw: []byte(text)}
	}
	return admissionv1.AdmissionRequest{
		UID: "1", Kind: metav1.GroupVersionKind{Kind: c.kind}, Operation: c.operation,
		Object: raw(c.object), OldObject: raw(c.oldObject), DryRun: &c.dryRun,
	}
}

// send returns the HTTP status and, if that is 200, the response.
func (c call) send(t *testing.T, k *frozenAdmitter) (int, *admissionv1.AdmissionResponse) {
	t.Helper()
	review := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: new(c.request())}
	body, err := json.Marshal(review)
	if err != nil {
		t.Fatal(err)
	}
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, c.path+"?timeout=20s", bytes.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	recorder := httptest.NewRecorder()
	handlersOf(k).routes()[c.path].ServeHTTP(recorder, request)
	if recorder.Code == http.StatusOK {
		if err := json.Unmarshal(recorder.Body.Bytes(), &review); err != nil {
			t.Fatal(err)
		}
	}
	return recorder.Code, review.Response
}

const (
	n1        = `{"metadata":{"name":"n1"},"status":{"conditions":[{"type":"Ready","status":"True"}]}}`
	badPolicy = `"data":{"policy.yaml":"gatez: []\nrulez: []"}`
)

func locked(value string) string {
	return fmt.Sprintf(`{"metadata":{"annotations":{"weave.works/kured-node-lock":%q}}}`, value)
}

var answers = map[string]struct {
	call    call
	action  gates.Action
	allowed bool
	// says is in the refusal, a warning or the patch.
	says string
}{
	"an enforced cordon":             {call{path: "/cordon", oldObject: n1}, gates.Enforce, false, "frozen"},
	"a warned cordon":                {call{path: "/cordon", oldObject: n1}, gates.Warn, true, "nodegate: 1 of 1 gate not open for n1"},
	"a drain under an unseen cordon": {call{path: "/drain", oldObject: n1}, gates.Enforce, false, "n1 was not admitted for you"},
	"doctor's probe": {
		call{path: "/cordon", oldObject: n1, object: `{"metadata":{"annotations":{"nodegate.dev/doctor":""}}}`, dryRun: true}, gates.Audit, true, v1alpha1.ProbeWarning,
	},
	"a Job for an unknown node": {
		call{path: "/job", object: `{"metadata":{"annotations":{"nodegate.dev/target-node":"n9"}}}`}, gates.Warn, true, `there is no node "n9"`,
	},
	"a Job whose template names the target": {
		call{path: "/job", object: `{"spec":{"template":{"metadata":{"labels":{"nodegate.dev/target-node":"n2"}}}}}`}, gates.Enforce, false, "not open for n2",
	},
	"an eviction of a pod that cannot be read": {call{path: "/eviction", operation: admissionv1.Create}, gates.Enforce, true, ""},
	"a delete on a refused node": {
		call{path: "/pod-delete", operation: admissionv1.Delete, oldObject: `{"spec":{"nodeName":"n1"}}`}, gates.Enforce, false, "your cordon of n1 was refused",
	},
	"kured's lock":               {call{path: "/lock", oldObject: `{}`, object: locked(`{"nodeID":"n1"}`)}, gates.Enforce, false, "not open for n1"},
	"a lock that cannot be read": {call{path: "/lock", oldObject: `{}`, object: locked(`{"nodeID":`)}, gates.Enforce, true, ""},
	"a paused Job":               {call{path: "/pause", object: `{"spec":{"parallelism":0}}`}, gates.Enforce, true, "/spec/suspend"},
	"a pod to steer": {
		call{path: "/steer", kind: "Pod", object: `{"metadata":{"labels":{"nodegate.dev/target-node":"n1"}},"spec":{"fromTheFuture":1}}`},
		gates.Enforce, true, `"path":"/spec/affinity"`,
	},
	"a target that is no name": {
		call{path: "/steer", kind: "Pod", object: `{"metadata":{"annotations":{"nodegate.dev/target-node":"$(NODE)"}}}`}, gates.Enforce, false, "not a node's name",
	},
	"an override of unknown names": {
		call{path: "/override", object: `{"spec":{"gates":["a\nb"],"nodes":["n1","n9"]}}`}, gates.Enforce, true, `there is no gate "a\nb"`,
	},
	"a bad policy":           {call{path: "/policy", object: `{` + badPolicy + `}`}, gates.Enforce, false, "rulez"},
	"a policy's key renamed": {call{path: "/policy", object: `{"data":{"policy.yml":"gates: []"}}`}, gates.Enforce, false, "no key policy.yaml"},
	"a bad policy that drops the chart's labels": {
		call{path: "/policy", oldObject: `{"metadata":{"labels":{"app.kubernetes.io/version":"1"}}}`, object: `{` + badPolicy + `}`},
		gates.Enforce, false, "rulez",
	},
	"a policy for the next version": {
		call{path: "/policy", oldObject: `{}`, object: `{"metadata":{"labels":{"app.kubernetes.io/version":"2"}},` + badPolicy + `}`},
		gates.Enforce, true, "keeps the last good one",
	},
}

func TestAnswers(t *testing.T) {
	for name, tc := range answers {
		t.Run(name, func(t *testing.T) {
			_, response := tc.call.send(t, &frozenAdmitter{action: tc.action})
			said := response.Result.Message + strings.Join(response.Warnings, " ") + string(response.Patch)
			if response.Allowed != tc.allowed || !strings.Contains(said, tc.says) || strings.Contains(said, "fromTheFuture") {
				t.Errorf("allowed: %v; said: %s", response.Allowed, said)
			}
			if !tc.allowed && response.Result.Code != http.StatusForbidden {
				t.Errorf("refused with %d", response.Result.Code)
			}
		})
	}
}

func TestAReplicaThatCannotJudgeLeavesItToTheFailurePolicy(t *testing.T) {
	for _, path := range []string{"/cordon", "/drain", "/job", "/eviction", "/steer"} {
		if status, _ := (call{path: path}).send(t, &frozenAdmitter{notReady: errors.New("starting")}); status != http.StatusServiceUnavailable {
			t.Errorf("%s answered %d", path, status)
		}
	}
}

func TestAnswerIsDueBeforeTheAPIServerGivesUp(t *testing.T) {
	k, began := &frozenAdmitter{}, time.Now()
	call{path: "/cordon", oldObject: n1}.send(t, k)
	if k.deadline.Before(began.Add(10*time.Second)) || time.Until(k.deadline) > 19*time.Second {
		t.Errorf("with a timeout of 20s, the deadline came after %s", k.deadline.Sub(began))
	}
}

// FuzzHandlers gives any objects to every handler. None may panic, refuse
// without a reason, send a warning that the API server would drop, or have a
// side effect on a dry run.
func FuzzHandlers(f *testing.F) {
	for _, tc := range answers {
		f.Add(tc.call.object, tc.call.oldObject, tc.call.kind)
	}
	f.Add(`{"metadata":{"labels":{"upgrade.cattle.io/node":"n1"}},"spec":{"template":{"spec":{"initContainers":[{"name":"prepare","args":["prepare","x"]}]}}}}`, "null", "Job")
	f.Fuzz(func(t *testing.T, object, oldObject, kind string) {
		k := &frozenAdmitter{action: gates.Warn}
		h := handlersOf(k)
		request := admission.Request{AdmissionRequest: call{kind: kind, operation: admissionv1.Delete, object: object, oldObject: oldObject, dryRun: true}.request()}
		for _, handle := range []admission.HandlerFunc{h.cordon, h.job, h.lock, h.pause, stampAuthor, h.eviction, h.steer, validatePolicy, h.override} {
			response := handle(t.Context(), request)
			if !response.Allowed && response.Result.Message == "" || strings.ContainsFunc(strings.Join(response.Warnings, ""), unicode.IsControl) || k.stored > 0 {
				t.Errorf("stored %d; answered %+v", k.stored, response)
			}
		}
	})
}
