package observer

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestAHostIsLeftAloneUnderAClaimOrAFreeze(t *testing.T) {
	held := func(node string) change {
		hold := &handsOff{ObjectMeta: named("hands-off")}
		hold.Data.Node = node
		return change{object: hold}
	}
	work := func(step string) change {
		job := &batchv1.Job{ObjectMeta: named(step)}
		job.Labels["nodegate.dev/step"], job.Annotations = step, map[string]string{"nodegate.dev/target-node": "a"}
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
		return change{object: job}
	}
	onA, ended := running(workingOn("a", "upgrade")), status("Aborted", "over")
	cases{
		"under a claim":           {[]change{held("a"), onA, work("upgrade"), ended}, Hosts},
		"beside a claim":          {[]change{held("b"), onA, work("upgrade"), ended}, ""},
		"in a freeze":             {[]change{onA, held(""), work("reboot"), ended}, Hosts},
		"after a freeze":          {[]change{onA, held(""), gone(held("")), work("reboot"), ended}, ""},
		"finished in a freeze":    {[]change{onA, work("upgrade"), held(""), onA, work("reboot"), ended}, ""},
		"begun again in a freeze": {[]change{onA, work("upgrade"), running(), held(""), onA, work("reboot"), ended}, Hosts},
		"only probed in a freeze": {[]change{held(""), onA, work("probe"), ended}, ""},
	}.judge(t)
}
