// Package kured translates a kured installation into a policy and a schedule.
package kured

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
)

// MaxManifestSize is the most bytes that InManifest accepts.
const MaxManifestSize = 1 << 20

// Installation is a DaemonSet that runs kured.
type Installation struct {
	// namespace is empty if the manifest names none.
	namespace, name string
	pod             podSpec
	container       container
}

// The manifest's types hold only what is read, and all of it as text, so that
// an unquoted 2 or true is no error.
type daemonSet struct {
	Metadata struct{ Name, Namespace string }
	Spec     struct{ Template struct{ Spec podSpec } }
}

type podSpec struct {
	ServiceAccountName string            `yaml:"serviceAccountName"`
	NodeSelector       map[string]string `yaml:"nodeSelector"`
	Affinity           struct {
		NodeAffinity yaml.Node `yaml:"nodeAffinity"`
	}
	Containers []container
	Volumes    []volume
}

type container struct {
	Image         string
	Command, Args []string
	Env           []variable
	EnvFrom       []yaml.Node   `yaml:"envFrom"`
	VolumeMounts  []volumeMount `yaml:"volumeMounts"`
}

type variable struct {
	Name, Value string
	ValueFrom   *struct{} `yaml:"valueFrom"`
}

type volume struct {
	Name     string
	HostPath struct{ Path string } `yaml:"hostPath"`
}

type volumeMount struct {
	Name      string
	MountPath string `yaml:"mountPath"`
	SubPath   string `yaml:"subPath"`
}

// InManifest finds kured in YAML or JSON documents, Lists among them. The
// namespace, if not empty, is that of objects which name none.
func InManifest(data []byte, namespace string) ([]Installation, error) {
	if len(data) > MaxManifestSize {
		return nil, fmt.Errorf("the manifest is larger than the limit of %d MiB", MaxManifestSize>>20)
	}
	var found []Installation
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err == nil {
			found, err = appendFound(found, &document, namespace)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the manifest: %w", err)
		}
	}
}

func appendFound(found []Installation, document *yaml.Node, namespace string) ([]Installation, error) {
	var list struct{ Items []yaml.Node }
	if err := document.Decode(&list); err != nil {
		return nil, fmt.Errorf("the document at line %d is not a Kubernetes object", document.Line)
	}
	for _, object := range append(list.Items, *document) {
		var header struct{ Kind string }
		if object.Decode(&header) != nil || header.Kind != "DaemonSet" {
			continue
		}
		var set daemonSet
		if err := object.Decode(&set); err != nil {
			return nil, err
		}
		found = append(found, set.installations(namespace)...)
	}
	return found, nil
}

// InDaemonSets finds kured among live DaemonSets.
func InDaemonSets(sets []appsv1.DaemonSet) ([]Installation, error) {
	var found []Installation
	for i := range sets {
		data, err := json.Marshal(&sets[i])
		var set daemonSet
		if err == nil {
			err = yaml.Unmarshal(data, &set)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the DaemonSet %s: %w", sets[i].Name, err)
		}
		found = append(found, set.installations("")...)
	}
	return found, nil
}

func (set *daemonSet) installations(namespace string) []Installation {
	pod := set.Spec.Template.Spec
	i := slices.IndexFunc(pod.Containers, container.isKured)
	if i < 0 {
		return nil
	}
	return []Installation{{namespace: cmp.Or(set.Metadata.Namespace, namespace), name: set.Metadata.Name, pod: pod, container: pod.Containers[i]}}
}

func (c container) isKured() bool {
	repository, _, _ := strings.Cut(strings.ReplaceAll(path.Base(c.Image), "@", ":"), ":")
	return repository == "kured" || len(c.Command) > 0 && path.Base(c.Command[0]) == "kured"
}

// String gives the DaemonSet's namespace and name.
func (in *Installation) String() string { return path.Join(in.namespace, in.name) }

// ForcesReboot tells whether kured reboots even when its cordon or drain fails.
func (in *Installation) ForcesReboot() (bool, error) {
	s, err := readSettings(&in.container)
	if err != nil {
		return false, err
	}
	return s.bool("force-reboot"), nil
}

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
	return nil, errors.New("found no DaemonSet that runs kured")
}

// hostPath turns a path in kured's container into the host's.
func (in *Installation) hostPath(file string) string {
	for _, mount := range in.container.VolumeMounts {
		rest, inside := strings.CutPrefix(file+"/", strings.TrimSuffix(mount.MountPath, "/")+"/")
		i := slices.IndexFunc(in.pod.Volumes, func(v volume) bool { return v.Name == mount.Name && v.HostPath.Path != "" })
		if inside && i >= 0 {
			return path.Join(in.pod.Volumes[i].HostPath.Path, mount.SubPath, rest)
		}
	}
	return file
}
