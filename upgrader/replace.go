package upgrader

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/jobs"
)

// replacesAnnotation, on a new node, holds the UID of the old one until that is
// deleted. A later try, or a later run, then does not create a second.
const replacesAnnotation = "nodegate.dev/replaces"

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

func (t *task) startCreate(ctx context.Context, j *stepJob) (outcome, error) {
	existing := slices.IndexFunc(t.nodes, func(node *corev1.Node) bool {
		return node.Name == j.work.NewNode || node.Annotations[replacesAnnotation] == string(t.node.UID)
	})
	switch {
	case existing >= 0:
		t.state.Replacement = t.nodes[existing].Name
		return done, nil
	case t.at.Job != "":
		return failed(v1alpha1.ReasonStepFailed, "Job %s was deleted and may have made a machine; look for it before a retry", t.at.Job), nil
	case mustLeave(t.run, t.state):
		return leave, nil
	}
	if out, err := t.park(ctx); err != nil || out.result != resultDone {
		return out, err
	}
	return t.startJob(ctx, j)
}

// join waits until the new node can take the old one's place, and gives it what was the old one's own.
func (t *task) join(ctx context.Context) (outcome, error) {
	fresh := &corev1.Node{}
	if err := t.live.Get(ctx, client.ObjectKey{Name: t.state.Replacement}, fresh); apierrors.IsNotFound(err) {
		return busy("waiting for node %s to join", t.state.Replacement), nil
	} else if err != nil {
		return outcome{}, fmt.Errorf("reading node %s: %w", t.state.Replacement, err)
	}
	faults := nodeFaults(fresh, &v1alpha1.ActiveNode{}, t.target())
	if t.state.Role != v1alpha1.RoleWorker {
		if err := t.readControlPlane(ctx); err != nil {
			return outcome{}, err
		}
		faults = append(faults, t.componentFaults(fresh.Name)...)
		if !gates.IsControlPlane(fresh) || len(t.missingComponents(fresh.Name)) > 0 {
			faults = append(faults, "it has not joined the control plane")
		}
	}
	if len(faults) > 0 {
		return busy("its replacement %s: %s", fresh.Name, strings.Join(faults, "; ")).within(quickPoll), nil
	}
	err := t.editNode(ctx, fresh, func(fresh *corev1.Node) {
		carryOver(t.node, fresh)
		metav1.SetMetaDataAnnotation(&fresh.ObjectMeta, replacesAnnotation, string(t.node.UID))
	})
	// A device plugin may start only once the labels are there.
	faults = nodeFaults(fresh, t.state, t.target())
	if fresh.Spec.Unschedulable {
		faults = append(faults, "it is cordoned")
	}
	if len(faults) > 0 {
		return busy("its replacement %s: %s", fresh.Name, strings.Join(faults, "; ")).within(quickPoll), err
	}
	return done, err
}

func (t *task) remove(ctx context.Context) (outcome, error) {
	j := t.userJob(t.work(jobs.Remove), t.run.Spec.Executor.Replace.Remove)
	if err := t.findJob(ctx, j); err != nil {
		return outcome{}, err
	}
	if !j.started() {
		return t.disrupt(ctx, j)
	}
	return t.followJob(ctx, j)
}

func (t *task) deleteNode(ctx context.Context) (outcome, error) {
	if !t.gone {
		if err := t.live.Delete(ctx, t.node, client.Preconditions{UID: &t.node.UID}); client.IgnoreNotFound(err) != nil {
			return outcome{}, fmt.Errorf("deleting the Node: %w", err)
		}
		return busy("waiting for the Node to go").within(quickPoll), nil
	}
	fresh := &corev1.Node{}
	if err := t.live.Get(ctx, client.ObjectKey{Name: t.state.Replacement}, fresh); err != nil {
		return done, client.IgnoreNotFound(err)
	}
	return done, t.editNode(ctx, fresh, func(fresh *corev1.Node) { delete(fresh.Annotations, replacesAnnotation) })
}
