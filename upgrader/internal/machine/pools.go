package machine

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/release"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/cluster"
	"github.com/nodegate/nodegate/upgrader/internal/preflight"
)

// awaitControlPlaneNode keeps the control plane to one node at a time.
func (m *machine) awaitControlPlaneNode() Outcome {
	if len(m.status.Active) > 0 {
		return Busy("working on the control plane")
	}
	return Outcome{}
}

// HostedAndBehind is said of a control plane that runs on no node, with its version.
const HostedAndBehind = "the API server is at %s and runs on no node of the cluster; upgrade it first"

// workOnControlPlane takes no node while any part of the control plane is unwell, and lets no worker past an old one.
func (m *machine) workOnControlPlane(report *Report) Outcome {
	candidates := m.view.Members(cluster.ControlPlanePool, m.view.Waiting())
	if unwell := m.view.Unwell(""); len(candidates) > 0 && len(unwell) > 0 {
		return AwaitControlPlane(unwell)
	}
	if out := m.startNext(m.view.PoolNamed(cluster.ControlPlanePool), candidates); !out.IsDone() {
		return out
	}
	skipped := slices.DeleteFunc(m.view.Unfinished(), func(node *corev1.Node) bool {
		return !gates.IsControlPlane(node) || !m.view.Behind(node, m.view.Target())
	})
	switch {
	case len(skipped) > 0:
		return m.failSkipped(cluster.NodeNames(skipped), "no worker may be newer than the control plane")
	case report.APIServer != "" && release.Behind(report.APIServer, release.WithoutBuild(m.view.Target())):
		return Held(v1alpha1.ReasonNodeUnhealthy, HostedAndBehind, report.APIServer)
	}
	return Done
}

// awaitRoom spares a look at every node while the pool is full. It sends the run back for a control-plane node that has joined.
func (m *machine) awaitRoom(pool cluster.Pool) Outcome {
	switch {
	case len(m.status.Active) >= m.view.Limit(pool):
		return Busy("working on pool %s", pool.Name)
	case !slices.ContainsFunc(m.view.Among(m.status.ControlPlane).Due(), gates.IsControlPlane):
		return Outcome{}
	case len(m.status.Active) > 0:
		return Busy("finishing the workers under way before a control-plane node that has joined")
	}
	return Outcome{Result: ResultNodesWaiting}
}

// workOnPool takes the pool's nodes through their steps. A node that joins a pool
// after that is found by postflight, which sends the run round again.
func (m *machine) workOnPool(pool cluster.Pool) Outcome {
	return m.startNext(pool, m.view.Members(pool.Name, m.view.Waiting()))
}

func (m *machine) soakPool(pool cluster.Pool) Outcome {
	length, since := pool.Soak.Or(0), m.status.Step.Since.Time
	if left := Left(length, since, m.now); left > 0 && len(m.view.Due()) > 0 {
		return Held(v1alpha1.ReasonWindowOrSoak, "pool %s soaks until %s", pool.Name, words.Time(since.Add(length))).Within(left)
	}
	return Done
}

func (m *machine) approvePool(pool cluster.Pool) Outcome {
	// Each minor of a chain is approved for itself.
	approval := pool.Name
	if m.view.Target() != "" {
		approval += "/" + m.view.Target()
	}
	if slices.Contains(m.run.Spec.Approved, approval) || len(m.view.Due()) == 0 {
		return Done
	}
	m.status.AwaitingApproval = approval
	return Held(v1alpha1.ReasonAwaitingApproval, "pool %s is done; approve the next with: nodegate resume %s", pool.Name, m.run.Name)
}

func (m *machine) checkStillLate() Outcome {
	if m.view.OldestLate() == nil {
		return Outcome{Result: ResultNodesWaiting}
	}
	return Outcome{}
}

// catchUp takes the run back to the hop that follows the oldest node's minor.
// A minor's packages and hooks migrate what the next minor can no longer read.
func (m *machine) catchUp(report *Report) Outcome {
	status, oldest := m.status, m.view.OldestLate()
	version := oldest.Status.NodeInfo.KubeletVersion
	if unresolved := preflight.Unresolved(report.Hops); len(unresolved) > 0 {
		return Failed(v1alpha1.ReasonStepFailed, "it joined at %s: %s", version, unresolved[0].Message).About(oldest.Name)
	}
	if release.Behind(version, status.Plan.From) {
		status.Plan.From = version
	}
	status.Plan.Hops, status.LastPool = report.Hops, ""
	status.Hop = int32(slices.IndexFunc(report.Hops, func(hop string) bool { return release.Minor(hop) > cluster.MinorOf(oldest) }))
	m.note("%s joined at %s, so the run went back to %s", oldest.Name, version, m.view.Target())
	return Outcome{Result: ResultNodesWaiting}
}
