package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
)

// steer keeps an upgrade Job or pod off the node that it is about to drain.
func (h handlers) steer(_ context.Context, call admission.Request) admission.Response {
	if call.Kind.Kind == "Job" {
		return mutate(call, func(job *batchv1.Job) error { return steerJob(job, h.Nodes.Nodes()) })
	}
	return mutate(call, func(pod *corev1.Pod) error {
		return steerPod(&pod.Spec, marks{&pod.ObjectMeta}, h.Nodes.Nodes())
	})
}

func steerJob(job *batchv1.Job, nodes []*corev1.Node) error {
	template := &job.Spec.Template
	if jobMarks(job).get(runsOnTargetKey) == "true" && (marks{&template.ObjectMeta}).get(runsOnTargetKey) == "" {
		// Its pods come to this webhook too, without their Job.
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, runsOnTargetKey, "true")
	}
	return steerPod(&template.Spec, jobMarks(job), nodes)
}

func steerPod(spec *corev1.PodSpec, marks marks, nodes []*corev1.Node) error {
	target := marks.target()
	if target == "" || marks.get(runsOnTargetKey) == "true" || marks.get(sucControllerLabel) != "" {
		return nil
	}
	if problems := validation.IsDNS1123Subdomain(target); len(problems) > 0 {
		return fmt.Errorf("its target %.80q is not a node's name", target)
	}
	err := drain.Steer(spec, target, nodes)
	if !errors.Is(err, drain.ErrPinned) {
		return err
	}
	if marks.get(sucNodeLabel) != "" {
		return nil
	}
	return fmt.Errorf("it can only run on %s, the node that it drains, and would evict itself. "+
		"Let it run elsewhere or, if it must run there, annotate it %s=true", target, runsOnTargetKey)
}

// mutate answers with what change does to the request's object. The patch is
// the difference between two encodings of our own, so fields from a newer
// Kubernetes than we know are left alone.
func mutate[T any](call admission.Request, change func(*T) error) admission.Response {
	object, err := decode[T](call.Object)
	if mistyped, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		// The API server checks types only after us.
		return admission.Denied(fmt.Sprintf("%s cannot be of the type %s; see: kubectl explain %s.%[1]s", mistyped.Field, mistyped.Value, call.Resource.Resource))
	} else if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	before, err := json.Marshal(object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if err := change(object); err != nil {
		return admission.Denied(err.Error())
	}
	after, err := json.Marshal(object)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return admission.PatchResponseFromRaw(before, after)
}

const (
	runsOnTargetKey = "nodegate.dev/runs-on-target"

	// system-upgrade-controller puts these labels on its Jobs and their pods.
	sucControllerLabel = "upgrade.cattle.io/controller"
	sucNodeLabel       = "upgrade.cattle.io/node"
	sucPlanLabel       = "upgrade.cattle.io/plan"
	sucVersionLabel    = "upgrade.cattle.io/version"
)

// marks is the metadata that speaks for upgrade work, the most specific first.
type marks []*metav1.ObjectMeta

func jobMarks(job *batchv1.Job) marks {
	return marks{&job.ObjectMeta, &job.Spec.Template.ObjectMeta}
}

// get reads key as an annotation or a label.
func (m marks) get(key string) string {
	for _, meta := range m {
		if value := cmp.Or(meta.Annotations[key], meta.Labels[key]); value != "" {
			return value
		}
	}
	return ""
}

// target names the node that the work takes out of service, if it says.
func (m marks) target() string {
	return cmp.Or(m.get(v1alpha1.TargetNodeAnnotation), m.get(sucNodeLabel))
}
