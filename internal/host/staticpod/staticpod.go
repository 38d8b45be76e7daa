// Package staticpod reads the manifests of the pods that kubeadm runs on a node.
package staticpod

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

const (
	// Directory holds the manifests.
	Directory = "/etc/kubernetes/manifests"
	// APIServer is the name of the API server's pod.
	APIServer = "kube-apiserver"
	// Etcd is that of etcd's.
	Etcd = "etcd"
)

// Kubeadms are the static pods that kubeadm keeps in <name>.yaml.
var Kubeadms = []string{Etcd, APIServer, "kube-controller-manager", "kube-scheduler"}

// manifest is as much of a static pod as we read.
type manifest struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	Spec struct {
		Containers []struct {
			Image   string   `json:"image"`
			Command []string `json:"command"`
			Args    []string `json:"args"`
		} `json:"containers"`
	} `json:"spec"`
}

// Path is where kubeadm keeps the manifest of one of its pods.
func Path(pod string) string { return path.Join(Directory, pod+".yaml") }

func readManifest(machine system.Machine, name string) (manifest, error) {
	var pod manifest
	data, err := os.ReadFile(machine.Path(name))
	if err != nil {
		return pod, err
	}
	if err := yaml.Unmarshal(data, &pod); err != nil {
		return pod, fmt.Errorf("reading %s: %w", name, err)
	}
	return pod, nil
}

// Container is what runs in a static pod.
type Container struct {
	Image string
	Flags host.Flags
}

// Read returns the container of one of kubeadm's pods.
func Read(machine system.Machine, name string) (Container, error) {
	pod, err := readManifest(machine, Path(name))
	if err != nil {
		return Container{}, err
	}
	if len(pod.Spec.Containers) == 0 {
		return Container{}, fmt.Errorf("%s has no container", Path(name))
	}
	c := pod.Spec.Containers[0]
	return Container{Image: c.Image, Flags: host.ParseFlags(slices.Concat(c.Command, c.Args))}, nil
}

// Strays finds the likes of kube-apiserver.yaml.bak. The kubelet runs every
// file that is not hidden, whatever its extension, so the old copy can win over the
// one that kubeadm writes, and kubeadm then times out and rolls back.
func Strays(machine system.Machine) ([]host.StrayManifest, error) {
	entries, err := os.ReadDir(machine.Path(Directory))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A copy's name is the original's with something added.
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(len(a.Name()), len(b.Name())) })

	owners := map[string]string{}
	for _, name := range Kubeadms {
		owners["kube-system/"+name] = Path(name)
	}
	var strays []host.StrayManifest
	for _, entry := range entries {
		file := path.Join(Directory, entry.Name())
		pod, err := readManifest(machine, file)
		if strings.HasPrefix(entry.Name(), ".") || err != nil || pod.Kind != "Pod" {
			continue // The kubelet runs none of these.
		}
		key := cmp.Or(pod.Metadata.Namespace, "default") + "/" + pod.Metadata.Name
		owners[key] = cmp.Or(owners[key], file)
		if owners[key] != file {
			strays = append(strays, host.StrayManifest{Path: file, Pod: pod.Metadata.Name})
		}
	}
	return strays, nil
}

// RefuseStrays repeats a check of preflight, which may be days old, and
// which comes before the hooks that are apt to leave such a copy.
func RefuseStrays(machine system.Machine) error {
	strays, err := Strays(machine)
	problems := []error{err}
	for _, stray := range strays {
		if slices.Contains(Kubeadms, stray.Pod) {
			problems = append(problems, fmt.Errorf("%s defines a second %s, and the kubelet may run either; move it out of that directory", stray.Path, stray.Pod))
		}
	}
	return errors.Join(problems...)
}
