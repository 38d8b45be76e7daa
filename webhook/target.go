package webhook

import (
	"cmp"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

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
