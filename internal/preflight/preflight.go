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
	*f = append(*f, v1alpha1.Finding{Severity: v1alpha1.SeverityBlocker, Check: check, Message: fmt.Sprintf(format, args...)})
}

func (f *findings) warn(check, format string, args ...any) {
	*f = append(*f, v1alpha1.Finding{Severity: v1alpha1.SeverityWarning, Check: check, Message: fmt.Sprintf(format, args...)})
}
