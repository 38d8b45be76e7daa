// Package preflight judges whether an upgrade can begin. It reads and changes
// nothing: the controller gathers the facts.
//
//	hops, findings := preflight.Hops(components, spec.Version, spec.Via)
//	// Probe one node for the hops, then:
//	hops = preflight.Resolve(hops, facts)
//	// Probe each node for the hops, now exact, and as each report comes in:
//	findings = append(findings, preflight.Node(name, facts, hops, clusterConfiguration)...)
package preflight

import (
	"fmt"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// The names of the checks, as findings show them.
const (
	checkVersion     = "version"
	checkSkew        = "skew"
	checkKubeadm     = "kubeadm"
	checkPackages    = "packages"
	checkDisk        = "disk"
	checkManifests   = "manifests"
	checkCgroups     = "cgroups"
	checkFlags       = "flags"
	checkRemovedAPIs = "removed-apis"
)

// findings collects results.
type findings []v1alpha1.Finding

func (f *findings) block(check, format string, args ...any) {
	*f = append(*f, Blocker(check, "", format, args...))
}

func (f *findings) warn(check, format string, args ...any) {
	*f = append(*f, Warning(check, "", format, args...))
}

// Blocker is a finding that stops a run. Node may be empty.
func Blocker(check, node, format string, args ...any) v1alpha1.Finding {
	return v1alpha1.Finding{Severity: v1alpha1.SeverityBlocker, Check: check, Node: node, Message: fmt.Sprintf(format, args...)}
}

// Warning is a finding that does not.
func Warning(check, node, format string, args ...any) v1alpha1.Finding {
	return v1alpha1.Finding{Severity: v1alpha1.SeverityWarning, Check: check, Node: node, Message: fmt.Sprintf(format, args...)}
}
