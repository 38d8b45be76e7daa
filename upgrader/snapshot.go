package upgrader

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/jobs"
)

const noSnapshot = "this executor takes no etcd snapshot; name a CronJob that does in snapshot.cronJob, or set snapshot.skip"

// snapshotLife bounds the changes to the cluster that a restore would lose, as far as a run can.
const snapshotLife = time.Hour

func (t *task) needsSnapshot() bool {
	return t.state.Role != v1alpha1.RoleWorker && t.state.Upgrade && !t.run.Spec.Snapshot.Skip
}

func (t *task) snapshotIsStale() bool {
	saved := t.run.Status.Snapshot
	return saved == nil || saved.Before != t.target() || time.Since(saved.Time.Time) > snapshotLife
}

// stillSaved goes back to a snapshot step if the last snapshot no longer serves.
func (t *task) stillSaved(_ context.Context, step string) (outcome, error) {
	if t.needsSnapshot() && t.snapshotIsStale() {
		return jump(step), nil
	}
	return done, nil
}

// snapshot saves etcd before a control-plane node changes.
func (t *task) snapshot(ctx context.Context) (outcome, error) {
	spec := t.run.Spec.Snapshot
	if spec.CronJob != nil {
		return t.snapshotByCronJob(ctx, *spec.CronJob)
	}
	if !t.run.Spec.Executor.BuiltIn() {
		return failed(v1alpha1.ReasonStepFailed, noSnapshot), nil
	}
	report, out, err := t.ask(ctx, t.work(jobs.Snapshot), host.Task{Snapshot: &host.Snapshot{Directory: spec.Directory, Keep: int(spec.Keep)}})
	if err == nil && out.result == resultDone {
		file := report.Snapshot
		t.recordSnapshot(v1alpha1.SnapshotStatus{Node: t.node.Name, Path: file.Path, Bytes: file.Bytes, SHA256: file.SHA256})
	}
	return out, err
}

// recordSnapshot leaves a note of the one before, which may be the last from before the control plane changed.
func (t *task) recordSnapshot(taken v1alpha1.SnapshotStatus) {
	status := &t.run.Status
	if earlier := status.Snapshot; earlier != nil && earlier.Path != "" && earlier.Node != taken.Node {
		t.note("an earlier snapshot, of %s, is %s on %s", formatTime(earlier.Time.Time), earlier.Path, earlier.Node)
	}
	taken.Before, taken.Time = t.target(), stamp()
	status.Snapshot = &taken
}

func (t *task) snapshotByCronJob(ctx context.Context, reference v1alpha1.CronJobReference) (outcome, error) {
	cronJob, err := t.readCronJob(ctx, reference)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return failed(v1alpha1.ReasonStepFailed, "%v", err), nil
	} else if err != nil {
		return outcome{}, err
	}
	// Its author has placed it where etcd can be reached, which may be the node that we have cordoned.
	pod := &cronJob.Spec.JobTemplate.Spec.Template.Spec
	if t.node.Spec.Unschedulable {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists})
	}
	j := &stepJob{work: t.work(jobs.Snapshot), namespace: reference.Namespace, template: cronJob.Spec.JobTemplate, unplaced: true}
	out, err := t.runJob(ctx, j)
	if err == nil && out.result == resultDone {
		t.recordSnapshot(v1alpha1.SnapshotStatus{Job: j.namespace + "/" + j.job.Name})
	}
	// Jobs are watched in our own namespace only.
	return out.within(quickPoll), err
}

func (p *pass) readCronJob(ctx context.Context, reference v1alpha1.CronJobReference) (*batchv1.CronJob, error) {
	cronJob := &batchv1.CronJob{}
	if err := p.live.Get(ctx, client.ObjectKey(reference), cronJob); err != nil {
		return nil, fmt.Errorf("reading CronJob %s/%s: %w", reference.Namespace, reference.Name, err)
	}
	return cronJob, nil
}
