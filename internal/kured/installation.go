// Package kured translates a kured installation into a policy and a schedule.
//
// [InManifest] and [InDaemonSets] find each [Installation]; a chart's values are first
// turned into the DaemonSet that the chart would make. [Installation.Import] reads
// kured's flags as kured would, and notes whatever it cannot carry over.
package kured

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
)

// Installation is a DaemonSet that runs kured.
type Installation struct {
	// namespace is empty if the manifest names none.
	namespace, name string
	annotations     map[string]string
	pod             podSpec
	container       container
	// notes are about the chart's values, if the DaemonSet was made from them.
	notes []string
	// incomplete is set when the input holds only a part of the settings.
	incomplete error
}

// String gives the DaemonSet's namespace and name.
func (in *Installation) String() string { return path.Join(in.namespace, in.name) }

const renderAdvice = "pipe in the output of helm get manifest, helm template or kustomize build"

// Choose picks the only installation, or the one with the given name.
func Choose(found []Installation, name string) (*Installation, error) {
	var names []string
	var chosen *Installation
	for i := range found {
		if name == "" || found[i].name == name {
			names, chosen = append(names, found[i].String()), &found[i]
		}
	}
	switch {
	case len(names) == 1:
		return chosen, nil
	case len(names) > 1:
		return nil, fmt.Errorf("several DaemonSets run kured (%s); choose one with --name or -n", strings.Join(names, ", "))
	case name != "":
		return nil, fmt.Errorf("no DaemonSet named %q runs kured", name)
	}
	return nil, errors.New("found no DaemonSet that runs kured; give a file with the DaemonSet, a Flux HelmRelease or the chart's values, or " + renderAdvice)
}

// Result is an installation in nodegate's terms.
type Result struct {
	// Policy holds kured, and nodegate's own reboots, as kured's settings did.
	Policy *gates.Policy
	// Schedule reboots nodes in kured's place.
	Schedule *v1alpha1.UpgradeSchedule
	// Notes name what was not carried over, and where behaviour differs.
	Notes []string
}

// Import translates the installation. Its error names every invalid flag.
// Given the cluster's nodes, it leaves out those whose taints keep kured off.
func (in *Installation) Import(nodes []corev1.Node) (*Result, error) {
	if in.incomplete != nil {
		return nil, in.incomplete
	}
	s, err := readSettings(&in.container)
	if err != nil {
		return nil, err
	}
	if len(in.pod.Containers)+len(in.pod.InitContainers) > 1 {
		s.note("the pod's other containers are not carried over: check whether one writes the sentinel or prepares the host")
	}
	concurrency := s.count("concurrency")
	draft, schedule := in.policy(s, concurrency), in.schedule(s, concurrency, nodes)
	if err := errors.Join(s.errors...); err != nil {
		return nil, err
	}
	data, err := json.Marshal(draft)
	if err != nil {
		return nil, fmt.Errorf("encoding the policy: %w", err)
	}
	policy, err := gates.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("kured's settings make no valid policy: %w", err)
	}
	return &Result{Policy: policy, Schedule: schedule, Notes: slices.Concat(in.notes, s.notes)}, nil
}

// ForcesReboot tells whether kured reboots even when its cordon or drain fails.
// It is an error if the DaemonSet alone does not tell.
func (in *Installation) ForcesReboot() (bool, error) {
	s, err := readSettings(&in.container)
	if err != nil {
		return false, err
	}
	force := s.bool("force-reboot")
	if !force && s.mayBeSetOutside("force-reboot") {
		return false, errors.New(`a ConfigMap or Secret may set --force-reboot, unless the DaemonSet's env gives KURED_FORCE_REBOOT the value "false"`)
	}
	return force, errors.Join(s.errors...)
}

// LeavesLockEntries tells whether kured has both a --lock-ttl above zero and a
// --concurrency above 1. It is an error if the DaemonSet alone does not tell.
func (in *Installation) LeavesLockEntries() (bool, error) {
	s, err := readSettings(&in.container)
	if err != nil {
		return false, err
	}
	// kured takes a negative time for none, so that is no error here.
	ttl, err := time.ParseDuration(s.text("lock-ttl"))
	if err != nil {
		s.check("lock-ttl", fmt.Errorf("%q is not a duration such as 30m", s.text("lock-ttl")))
	}
	expires, shared := ttl > 0, s.count("concurrency") > 1
	switch {
	case len(s.errors) > 0:
		return false, errors.Join(s.errors...)
	case expires && shared:
		return true, nil
	case !expires && !s.mayBeSetOutside("lock-ttl"), !shared && !s.mayBeSetOutside("concurrency"):
		return false, nil
	}
	return false, errors.New("a ConfigMap or Secret may set --lock-ttl or --concurrency")
}

// WriteYAML writes a policy or a schedule for a person to keep and edit: its
// fields stay in their documented order.
func WriteYAML(out io.Writer, document any) error {
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return err
	}
	restyle(&root)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(&root), encoder.Close())
}

// misreadable is text that YAML 1.1 readers take for a number or a boolean.
var misreadable = regexp.MustCompile(`(?i)^([\d:]+|y|n|yes|no|on|off)$`)

// restyle turns JSON's braces and quotes into YAML's usual look.
func restyle(node *yaml.Node) {
	if node.Kind != yaml.ScalarNode || !misreadable.MatchString(node.Value) {
		node.Style = 0
	}
	if node.Kind == yaml.SequenceNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.ScalarNode {
		node.Style = yaml.FlowStyle
	}
	for _, child := range node.Content {
		restyle(child)
	}
}
