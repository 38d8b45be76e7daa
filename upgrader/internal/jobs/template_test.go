package jobs_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
)

func FuzzTemplate(f *testing.F) {
	f.Add(`{"metadata":{"labels":{"a":"b"}},"spec":{"suspend":true,"ttlSecondsAfterFinished":1,"template":{"spec":{"containers":[{"name":"a"}]}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		template, err := jobs.ParseTemplate(runtime.RawExtension{Raw: []byte(text)})
		if err != nil {
			return
		}
		g, job := NewWithT(t), jobs.Build(template, "nodegate", jobs.Work{Run: "run", Step: jobs.Hook})
		g.Expect(job.Labels).To(HaveKeyWithValue(v1alpha1.RunLabel, "run"))
		g.Expect(job.Spec).To(And(HaveField("Suspend", BeNil()), HaveField("TTLSecondsAfterFinished", BeNil()), HaveField("Template.Spec.Containers", Not(BeEmpty()))))
	})
}
