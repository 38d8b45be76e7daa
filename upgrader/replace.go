package upgrader

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/jobs"
)

var earlierHash = regexp.MustCompile(`-[0-9a-f]{10}$`)

func (t *task) create(ctx context.Context) (outcome, error) {
	t.state.Committed = true
	work := t.work(jobs.Create)
	work.NewNode = jobs.HashedName(string(t.node.UID)+t.target(), earlierHash.ReplaceAllString(t.node.Name, ""))
	j := t.userJob(work, t.run.Spec.Executor.Replace.Create)
	if err := t.findJob(ctx, j); err != nil {
		return outcome{}, err
	}
	if !j.started() {
		return t.startCreate(ctx, j)
	}
	out, err := t.followJob(ctx, j)
	if err != nil || out.result != resultDone {
		return out, err
	}
	name := cmp.Or(strings.TrimSpace(out.output), work.NewNode)
	if name == t.node.Name || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return failed(v1alpha1.ReasonStepFailed, "Job %s must leave the new node's name, or nothing, as its termination message; it left %q", j.job.Name, bounded(name, 100)), nil
	}
	t.state.Replacement = name
	return done, nil
}

// startCreate first looks for a machine that an earlier try, or an earlier run, has made.
func (t *task) startCreate(ctx context.Context, j *stepJob) (outcome, error) {
	existing := slices.IndexFunc(t.nodes, func(node *corev1.Node) bool {
		return node.Name == j.work.NewNode || node.Annotations[gates.ReplacesAnnotation] == string(t.node.UID)
	})
	switch {
	case existing >= 0:
		t.state.Replacement = t.nodes[existing].Name
		return done, nil
	case t.at.Job != "":
		return failed(v1alpha1.ReasonStepFailed, "Job %s was deleted and may have made a machine; look for it before a retry", t.at.Job), nil
	}
	out, err := t.firstObjection(ctx, (*task).stillWanted, (*task).confirmSlot, with(stepSnapshot, (*task).stillSaved), (*task).park, (*task).noneLost)
	if err != nil || out.result != resultDone {
		return out, err
	}
	return t.startJob(ctx, j)
}

// join gives the new node what was the old one's own, and waits until it can take its place.
func (t *task) join(ctx context.Context) (outcome, error) {
	fresh, err := t.readLiveNode(ctx, t.state.Replacement)
	if fresh == nil {
		return busy("waiting for node %s to join", t.state.Replacement), err
	}
	if faults := nodeFaults(fresh, t.target()); len(faults) > 0 {
		return busy("its replacement %s: %s", fresh.Name, strings.Join(faults, "; ")).within(quickPoll), nil
	}
	// A device plugin or a DaemonSet may start only once the labels are there.
	err = t.editNode(ctx, fresh, func(fresh *corev1.Node) {
		carryOver(t.node, fresh)
		metav1.SetMetaDataAnnotation(&fresh.ObjectMeta, gates.ReplacesAnnotation, string(t.node.UID))
	})
	if err != nil {
		return outcome{}, err
	}
	return t.confirmReplacement(ctx)
}

// replacementFaults says why the new node could not stand in for the old one now.
func (t *task) replacementFaults(ctx context.Context) ([]string, error) {
	fresh, err := t.readLiveNode(ctx, t.state.Replacement)
	if fresh == nil {
		return []string{"its replacement " + t.state.Replacement + " is no Node"}, err
	}
	faults, err := t.faultsOf(ctx, fresh, t.target())
	if t.state.Role != v1alpha1.RoleWorker && !gates.IsControlPlane(fresh) {
		faults = append(faults, "it has not joined the control plane")
	}
	if fresh.Spec.Unschedulable || beingRemoved(fresh) {
		faults = append(faults, "it is cordoned, or being removed")
	}
	if len(faults) > 0 {
		faults[0] = "its replacement " + fresh.Name + ": " + faults[0]
	}
	return faults, err
}

// keepOldNode returns the old node to service while its replacement is unwell, and waits for that again.
func (t *task) keepOldNode(ctx context.Context) (outcome, error) {
	if t.state.Replacement == "" {
		return done, nil
	}
	if faults, err := t.replacementFaults(ctx); err != nil || len(faults) == 0 {
		return done, err
	}
	// A remove Job that failed may have begun to destroy the machine.
	if !t.gone && isReady(t.node) {
		if err := drain.UndoSurges(ctx, t.clientset, t.node.Name); err != nil {
			return outcome{}, err
		}
		if _, err := t.uncordon(ctx); err != nil {
			return outcome{}, err
		}
	}
	return jump(stepJoin), nil
}

func (t *task) goneBeforeRemoval() bool { return t.gone && t.state.Replacement != "" }

func (t *task) remove(ctx context.Context) (outcome, error) {
	return t.runDisruptiveJob(ctx, t.userJob(t.work(jobs.Remove), t.run.Spec.Executor.Replace.Remove))
}

// drainNamesake goes back for an old machine that has registered again, and may be running pods.
func (t *task) drainNamesake(ctx context.Context) (outcome, error) {
	if !t.goneBeforeRemoval() {
		return done, nil
	}
	namesake, err := t.readLiveNode(ctx, t.state.Name)
	if namesake == nil {
		return done, err
	}
	t.state.UID = namesake.UID
	return jump(stepJoin), nil
}

func (t *task) deleteNode(ctx context.Context) (outcome, error) {
	if !t.gone {
		if err := t.live.Delete(ctx, t.node, client.Preconditions{UID: &t.node.UID}); client.IgnoreNotFound(err) != nil {
			return outcome{}, fmt.Errorf("deleting the Node: %w", err)
		}
	}
	// While the cache has it, the run would choose it again.
	if !t.gone || isSame(t.nodeNamed(t.node.Name), t.state) {
		return busy("waiting for the Node to go").within(quickPoll), nil
	}
	return t.unmarkReplacement(ctx)
}

func (t *task) unmarkReplacement(ctx context.Context) (outcome, error) {
	fresh, err := t.readLiveNode(ctx, t.state.Replacement)
	switch {
	case fresh == nil:
		return done, err
	case !t.keeper.Observed(fresh) && t.left(busyPoll) > 0:
		// The soak begins only if the gates see the annotation before it goes.
		return busy("waiting for the gates to see the change").within(quickPoll / 10), nil
	}
	return done, t.editNode(ctx, fresh, func(fresh *corev1.Node) { delete(fresh.Annotations, gates.ReplacesAnnotation) })
}

func (t *task) confirmReplacement(ctx context.Context) (outcome, error) {
	faults, err := t.replacementFaults(ctx)
	return awaitNone(faults), err
}
