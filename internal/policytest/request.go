package policytest

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/kuredlock"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/webhook"
)

// account is the service account of runs, in a release with the usual name.
const account = "nodegate"

// answer is what a request got. Its verdict is empty if no rule was looked at.
type answer struct {
	allowed bool
	message string
	verdict gates.Verdict
}

// ask has the request answered. Namespace is nodegate's.
func (k *cluster) ask(ctx context.Context, c *Case, snapshot *gates.Snapshot, namespace string, at decode.Field) (got answer) {
	snapshot.Slots, snapshot.Overrides = k.slots, k.overrides
	scene := webhook.Scene{Slots: k.slots, Nodes: k.Nodes, Pods: k.Pods, Jobs: k.jobs, Plans: k.plans, RefusedCordons: map[string]time.Time{}}
	scene.Decide = func(request gates.Request) gates.Verdict {
		seen := snapshot
		if request.Node != nil {
			seen = slots.WithUnseenCordon(snapshot, request.Node.Object, kube.AccountUser(namespace, account))
		}
		got.verdict = gates.Decide(k.policy, seen, request, k.now)
		return got.verdict
	}
	for i, name := range c.Given.Refused {
		scene.RefusedCordons[k.node(name, at.Child("given").Child("refused").Index(i)).Name] = k.now
	}
	r, at := &c.Request, at.Child("request")
	r.validate(at)
	if operation := gates.Operation(r.Operation); operation.IsOwnWork() {
		node := k.node(r.Node, at.Child("node"))
		request := slots.TakeRequest("test", gates.NodeOf(node), r.User, append(kube.ImpliedGroups(r.User), r.Groups...))
		if operation.IsRun() {
			request = slots.RunRequest(operation, "test", node, namespace, account)
			request.Author = r.User
		}
		verdict := scene.Decide(request)
		return answer{allowed: verdict.Allowed, message: verdict.Message, verdict: verdict}
	}
	path, call := k.review(r, at)
	if at.HasProblems() {
		return answer{}
	}
	call.UserInfo = authenticationv1.UserInfo{Username: r.User, Groups: append(kube.ImpliedGroups(r.User), r.Groups...)}
	response := scene.Answer(ctx, path, admission.Request{AdmissionRequest: call})
	got.allowed, got.message = response.Allowed, got.verdict.Message
	if !response.Allowed {
		got.message = response.Result.Message
	}
	return got
}

func (r *Request) validate(at decode.Field) {
	removesPod, isRun := r.Operation == eviction || r.Operation == podDelete, gates.Operation(r.Operation).IsRun()
	switch {
	case r.Operation == "":
		at.Child("operation").Problem("is required: %s", decode.OneOf(r.Operation.Choices()))
	case r.User == "" && !isRun:
		at.Child("user").Problem("is required")
	case r.Groups != nil && isRun:
		at.Child("groups").Problem("have no effect: a run is judged as nodegate's own service account")
	case r.Pod != "" && !removesPod:
		at.Child("pod").Problem("is only for an eviction or a delete")
	case r.Job != "" && gates.Operation(r.Operation) != gates.OperationJob:
		at.Child("job").Problem("is only for the operation job")
	case r.Node != "" && (removesPod || r.Job != ""):
		at.Child("node").Problem("follows from the pod or the Job; leave it out")
	}
}

// review is the request as the API server would send it, and the path that it would go to.
func (k *cluster) review(r *Request, at decode.Field) (path string, call admissionv1.AdmissionRequest) {
	switch r.Operation {
	case Operation(gates.OperationCordon):
		node := k.node(r.Node, at.Child("node"))
		if gates.Cordoned(node, nil) {
			at.Child("node").Problem("%s is cordoned already, so the webhook would see no cordon", node.Name)
		}
		// The handler reads no more of it.
		brief := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}}
		brief.Status.Conditions = []corev1.NodeCondition{kube.NodeCondition(node, corev1.NodeReady)}
		return "/cordon", admissionv1.AdmissionRequest{OldObject: raw(&brief)}
	case Operation(gates.OperationLock):
		lock := raw(kuredlock.Lock{Node: k.node(r.Node, at.Child("node")).Name, Created: k.now})
		locked := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"lock": string(lock.Raw)}}}
		return "/lock", admissionv1.AdmissionRequest{OldObject: raw(metav1.PartialObjectMetadata{}), Object: raw(locked)}
	case Operation(gates.OperationJob):
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault}}
		if r.Job != "" {
			job = named(k.jobs, r.Job, at.Child("job"))
		} else if r.Node != "" {
			job.Annotations = map[string]string{v1alpha1.TargetNodeAnnotation: k.node(r.Node, at.Child("node")).Name}
		}
		return "/job", admissionv1.AdmissionRequest{Object: raw(job)}
	case eviction:
		pod := named(k.Pods, r.Pod, at.Child("pod"))
		return "/eviction", admissionv1.AdmissionRequest{Operation: admissionv1.Create, Namespace: pod.Namespace, Name: pod.Name}
	case podDelete:
		return "/pod-delete", admissionv1.AdmissionRequest{Operation: admissionv1.Delete, OldObject: raw(named(k.Pods, r.Pod, at.Child("pod")))}
	}
	return "", call
}

// named reports a name that no object has, and then returns an empty one.
func named[T any, P interface {
	*T
	metav1.Object
}](objects []P, name string, at decode.Field) P {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = cache.MetaObjectToName(object).String()
	}
	if i := slices.Index(names, name); i >= 0 {
		return objects[i]
	}
	at.Problem("the case gives no %s; name one as namespace/name%s", words.Quote(name), decode.Hint(name, names))
	return new(T)
}

func raw(object any) runtime.RawExtension {
	text, _ := json.Marshal(object) //nolint:errchkjson // It is plain data.
	return runtime.RawExtension{Raw: text}
}
