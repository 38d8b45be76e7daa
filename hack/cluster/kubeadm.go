package main

import (
	"context"
	"strings"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/test/cluster"
)

const kubeadmConfig = `apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: kubeadm-config}
data:
  ClusterConfiguration: "{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration}"
`

// imitateKubeadm makes the simulated nodes answer like healthy kubeadm nodes,
// so that upgrade and reboot can be tried with their default executor.
func imitateKubeadm(ctx context.Context, c *cluster.Cluster) error {
	c.HandleSteps(func(ctx context.Context, step cluster.Step) cluster.StepResult {
		result := c.SimulateStep(ctx, step)
		if task, err := host.ParseTask([]byte(step.Env[host.TaskVariable])); err == nil && result.ExitCode == 0 {
			result.Message = reportOn(task, step).Encode()
		}
		return result
	})
	return c.Apply(ctx, kubeadmConfig).Err()
}

func reportOn(task host.Task, step cluster.Step) host.Report {
	switch {
	case task.Snapshot != nil:
		return host.Report{Snapshot: &host.SnapshotFile{Path: "(simulated)"}}
	case task.Probe != nil:
		facts := &host.Facts{
			Kubeadm: true, PackageManager: "apt",
			ControlPlane: strings.HasSuffix(step.Env["NODEGATE_ROLE"], "control-plane"),
		}
		for _, wanted := range task.Probe.Versions {
			found := wanted
			if strings.Count(wanted, ".") == 1 {
				found += ".0"
			}
			facts.Packages = append(facts.Packages, host.Availability{Wanted: wanted, Found: found})
		}
		return host.Report{Facts: facts}
	default:
		return host.Report{}
	}
}
