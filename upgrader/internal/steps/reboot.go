package steps

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

func readSentinel(ctx context.Context, s *scope) (machine.Outcome, error) {
	facts, out, err := probeNode(ctx, s, nil)
	if err == nil && out.IsDone() {
		s.record.Reboot = facts.RebootRequired
	}
	return out, err
}

// rebootNode is proved by a new boot ID alone. Its Job may die with the node, or end long before the node goes down.
func rebootNode(ctx context.Context, s *scope) (machine.Outcome, error) {
	j := executorJob(s, workOf(s, jobs.Reboot), host.Task{Reboot: &host.Reboot{
		BootID: s.record.BootID, Delay: metav1.Duration{Duration: runstate.RebootDelay(s.spec)},
	}})
	if err := findJob(ctx, s, j); err != nil {
		return machine.Outcome{}, err
	}
	rebooted := s.rebooted()
	awaiting := machine.Busy("waiting for a new boot ID")
	switch {
	case rebooted && j.builtIn && j.job != nil && !kube.JobFinished(j.job):
		return machine.Done, deleteJob(ctx, s, j.job)
	case rebooted && (j.builtIn || !j.started()):
		return machine.Done, nil
	case !j.started() && s.at.Job != "" && !j.builtIn:
		// The deleted Job may have given the order already, and a second would reboot the node twice.
		return machine.Busy("%s; Job %s was deleted, and is not repeated", awaiting.Message, s.at.Job), nil
	case !j.started():
		return disrupt(ctx, s, j)
	}

	out, err := followJob(ctx, s, j)
	switch {
	case err != nil:
		return out, err
	case out.Result == machine.ResultBusy && !rebooted:
		out.Message = awaiting.Message + ": " + out.Message
	case out.Result == machine.ResultBusy:
	case rebooted:
		return machine.Done, nil
	case out.IsDone():
		awaiting.Job = out.Job
		return awaiting, nil
	case j.builtIn && !j.lostTouch(s.node.Name):
		// The node has said why it will not reboot.
	case j.job != nil && kube.JobFinished(j.job):
		out.Result, out.Reason, out.Wake = machine.ResultBusy, "", 2*time.Second
		out.Message = awaiting.Message + " after: " + out.Message
	}
	return out, nil
}
