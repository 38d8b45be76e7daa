// Package kured translates a kured installation into a policy and a schedule.
package kured

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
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

func (set *daemonSet) installations(namespace string) []Installation {
	pod := set.Spec.Template.Spec
	i := slices.IndexFunc(pod.Containers, container.isKured)
	if i < 0 {
		return nil
	}
	return []Installation{{namespace: cmp.Or(set.Metadata.Namespace, namespace), name: set.Metadata.Name, annotations: set.Metadata.Annotations, pod: pod, container: pod.Containers[i]}}
}

func (c container) isKured() bool {
	repository, _, _ := strings.Cut(strings.ReplaceAll(path.Base(c.Image), "@", ":"), ":")
	return repository == "kured" || len(c.Command) > 0 && path.Base(c.Command[0]) == "kured"
}

// String gives the DaemonSet's namespace and name.
func (in *Installation) String() string { return path.Join(in.namespace, in.name) }

// ForcesReboot tells whether kured reboots even when its cordon or drain fails.
// It is an error if the DaemonSet alone does not tell.
func (in *Installation) ForcesReboot() (bool, error) {
	s, err := readSettings(&in.container)
	if err != nil {
		return false, err
	}
	force := s.bool("force-reboot")
	// A variable beats the flag, and env beats envFrom.
	pinned := slices.ContainsFunc(in.container.Env, func(v variable) bool { return v.Name == "KURED_FORCE_REBOOT" })
	if s.unread["force-reboot"] || !force && !pinned && len(in.container.EnvFrom) > 0 {
		return false, errors.New(`a ConfigMap or Secret may set --force-reboot, unless the DaemonSet's env gives KURED_FORCE_REBOOT the value "false"`)
	}
	return force, errors.Join(s.errors...)
}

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
