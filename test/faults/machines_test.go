package faults_test

import (
	"context"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/test/cluster"
)

// machines plays the containers of a run's Jobs.
type machines struct {
	cluster *cluster.Cluster
	// ambush, if set, catches the next step.
	ambush   atomic.Pointer[ambush]
	rebooted sync.Map
}

// ambush keeps a step running until its pod is deleted.
type ambush struct {
	// moment is on which side of the step's effect it is caught.
	moment moment
	caught chan cluster.Step
}

func (m *machines) play(ctx context.Context, step cluster.Step) cluster.StepResult {
	a := m.ambush.Swap(nil)
	if a == nil {
		return m.work(ctx, step)
	}
	if a.moment == after {
		m.work(ctx, step)
	}
	a.caught <- step
	<-ctx.Done()
	return cluster.StepResult{ExitCode: 137}
}

// work plays a user's Job as the most careless would be written: asked twice, it reboots twice.
func (m *machines) work(ctx context.Context, step cluster.Step) cluster.StepResult {
	encoded, builtIn := step.Env[host.TaskVariable]
	if !builtIn {
		return m.cluster.SimulateStep(ctx, step)
	}
	task, err := host.ParseTask([]byte(encoded))
	var report host.Report
	switch {
	case err != nil:
	case task.Probe != nil:
		report.Facts = m.probe(step.Node, task.Probe)
	case task.Snapshot != nil:
		report.Snapshot = &host.SnapshotFile{Path: "/var/lib/etcd.db", Bytes: 1}
	case task.Reboot != nil:
		err = cluster.Poll(ctx, "the reboot", func(ctx context.Context) error { return m.endBoot(ctx, step.Node, task.Reboot.BootID) })
	default:
		return m.cluster.SimulateStep(ctx, step)
	}
	if err != nil {
		return cluster.StepResult{ExitCode: host.ExitFailed, Message: host.Report{Error: err.Error()}.Encode()}
	}
	return cluster.StepResult{Message: report.Encode()}
}

func (m *machines) probe(node string, probe *host.Probe) *host.Facts {
	_, rebooted := m.rebooted.Load(node)
	facts := &host.Facts{Kubeadm: true, PackageManager: "apt", RebootRequired: !rebooted}
	for _, version := range probe.Versions {
		facts.Packages = append(facts.Packages, host.Availability{Wanted: version, Found: version})
	}
	return facts
}

// endBoot does nothing to a node that has left that boot, like the program on a real host.
func (m *machines) endBoot(ctx context.Context, name, bootID string) error {
	var node corev1.Node
	if err := m.cluster.Client.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil || node.Status.NodeInfo.BootID != bootID {
		return err
	}
	m.rebooted.Store(name, true)
	return m.cluster.Reboot(ctx, name)
}
