package steps

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/upgrader/internal/jobs"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

const noSnapshot = "this executor takes no etcd snapshot; name a CronJob that does in snapshot.cronJob, or set snapshot.skip"

// stillSaved goes back to a snapshot step if the last snapshot no longer serves.
func stillSaved(_ context.Context, s *scope) (machine.Outcome, error) {
	if s.view.NeedsSnapshot(s.record) && s.view.SnapshotIsStale(s.now()) {
		return machine.Outcome{Result: machine.ResultSnapshotStale}, nil
	}
	return machine.Done, nil
}

// saveEtcd saves etcd before a control-plane node changes.
func saveEtcd(ctx context.Context, s *scope) (machine.Outcome, error) {
	spec := s.spec.Snapshot
	if spec.CronJob != nil {
		return snapshotByCronJob(ctx, s, *spec.CronJob)
	}
	if !s.spec.Executor.BuiltIn() {
		return machine.Failed(v1alpha1.ReasonStepFailed, noSnapshot), nil
	}
	report, out, err := askHost(ctx, s, workOf(s, jobs.Snapshot), host.Task{Snapshot: &host.Snapshot{Directory: spec.Directory, Keep: int(spec.Keep)}})
	if err == nil && out.IsDone() {
		file := report.Snapshot
		s.report.Snapshot = &v1alpha1.SnapshotStatus{Node: s.node.Name, Path: file.Path, Bytes: file.Bytes, SHA256: file.SHA256}
	}
	return out, err
}

func snapshotByCronJob(ctx context.Context, s *scope, reference v1alpha1.CronJobReference) (machine.Outcome, error) {
	cronJob, err := readCronJob(ctx, s, reference)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return machine.Failed(v1alpha1.ReasonStepFailed, "%v", err), nil
	} else if err != nil {
		return machine.Outcome{}, err
	}
	// Its author has placed it where etcd can be reached, which may be the node that we have cordoned.
	pod := &cronJob.Spec.JobTemplate.Spec.Template.Spec
	if s.node.Spec.Unschedulable {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists})
	}
	j := &stepJob{work: workOf(s, jobs.Snapshot), namespace: reference.Namespace, template: cronJob.Spec.JobTemplate, unplaced: true}
	out, err := runJob(ctx, s, j)
	if err == nil && out.IsDone() {
		s.report.Snapshot = &v1alpha1.SnapshotStatus{Job: j.namespace + "/" + j.job.Name}
	}
	// Jobs are watched in our own namespace only.
	return out.Within(machine.QuickPoll), err
}

func readCronJob(ctx context.Context, s *scope, reference v1alpha1.CronJobReference) (*batchv1.CronJob, error) {
	cronJob := &batchv1.CronJob{}
	if err := s.env.Client.Get(ctx, client.ObjectKey(reference), cronJob); err != nil {
		return nil, fmt.Errorf("reading CronJob %s/%s: %w", reference.Namespace, reference.Name, err)
	}
	return cronJob, nil
}
