package observer

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
)

// job has finished, so that the end of a history finds no work left.
func job(step string) change {
	j := &batchv1.Job{ObjectMeta: named(step)}
	j.Labels["nodegate.dev/step"] = step
	j.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete}}
	return change{object: j}
}

func retries(asked, actedOn int) func(*run) {
	return func(r *run) { r.Spec.Retries, r.Status.Retries = asked, actedOn }
}

func skipping(node string) func(*run) {
	return func(r *run) { r.Spec.Skip = []skippedNode{{Node: node}} }
}

func byReplacement(r *run) { r.Spec.Executor = map[string]any{"replace": map[string]any{}} }

func TestNoNodeIsTouchedWhileAnotherIsLost(t *testing.T) {
	onA, aborted, reboot := workingOn("a", "drain"), status("Aborted", "over"), job("reboot")
	working, deleted, back, unseen := running(onA), gone(node("a")), node("a", again), unseenOn("a")
	unplanned := running(func(r *run) { r.Status.Plan.Complete = false })
	cases{
		"an upgrade":                    {[]change{working, deleted, job("upgrade"), aborted}, Loss},
		"a reboot":                      {[]change{working, deleted, reboot, aborted}, Loss},
		"a hook":                        {[]change{working, deleted, job("hook"), aborted}, ""},
		"a Job that had begun":          {[]change{working, reboot, deleted, reboot, aborted}, ""},
		"a waiting worker":              {[]change{running(), deleted, reboot, aborted}, ""},
		"a worker still at the gates":   {[]change{running(workingOn("a", "gates")), deleted, reboot, aborted}, ""},
		"a replaced node":               {[]change{running(onA, byReplacement), deleted, job("remove"), aborted}, ""},
		"a replaced node, gone twice":   {[]change{running(workingOn("cp-2", "join"), byReplacement), gone(node("cp-2")), node("cp-2", again), gone(node("cp-2", again)), job("remove"), aborted}, ""},
		"a waiting control plane":       {[]change{running(byReplacement), gone(node("cp-2")), job("remove"), aborted}, Loss},
		"a control plane that is back":  {[]change{running(), gone(node("cp-2")), node("cp-2", again), reboot, aborted}, ""},
		"a control plane never counted": {[]change{unplanned, gone(node("cp-2")), reboot, aborted}, ""},
		"back without a retry":          {[]change{working, deleted, back, reboot, aborted}, Loss},
		"back and retried":              {[]change{working, deleted, back, running(onA, retries(1, 0)), reboot, aborted}, ""},
		"retried while gone":            {[]change{working, deleted, running(onA, retries(1, 0)), reboot, aborted}, Loss},
		"retried too early":             {[]change{working, deleted, running(onA, retries(1, 1)), back, reboot, aborted}, Loss},
		"skipped":                       {[]change{working, deleted, running(onA, skipping("a")), reboot, aborted}, ""},
		"another skipped":               {[]change{working, deleted, running(onA, skipping("b")), reboot, aborted}, Loss},
		"lost during the held write":    {[]change{working, unseen, deleted, reboot, gone(unseen), aborted}, ""},
		"lost during the write before":  {[]change{working, unseen, deleted, gone(unseen), reboot, aborted}, Loss},
		"a fault on another node":       {[]change{working, deleted, unseenOn("b"), reboot, aborted}, Loss},
		"a budget with room for it":     {[]change{working, deleted, node("b", cordoned), node("b"), aborted}, ""},
		"a budget that it fills":        {[]change{working, deleted, node("b", cordoned), node("cp-1", cordoned), node("b"), node("cp-1"), aborted}, Budget},
	}.judge(t)
}
