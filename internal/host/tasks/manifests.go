package tasks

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
	manifestDirectory = "/etc/kubernetes/manifests"
	apiServer         = "kube-apiserver"
)

// kubeadmPods are the static pods that kubeadm keeps in <name>.yaml.
var kubeadmPods = []string{"etcd", apiServer, "kube-controller-manager", "kube-scheduler"}

// manifest is as much of a static pod as we read.
type manifest struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	Spec struct {
		Containers []struct {
			Command []string `json:"command"`
			Args    []string `json:"args"`
		} `json:"containers"`
	} `json:"spec"`
}

// flags are a program's options by name. One may be given several times.
type flags map[string][]string

// last is the value that wins.
func (f flags) last(name string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func manifestPath(pod string) string { return path.Join(manifestDirectory, pod+".yaml") }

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

// readFlags returns the flags of one of kubeadm's static pods.
func readFlags(machine system.Machine, name string) (flags, error) {
	pod, err := readManifest(machine, manifestPath(name))
	if err != nil {
		return nil, err
	}
	if len(pod.Spec.Containers) == 0 {
		return nil, fmt.Errorf("%s has no container", manifestPath(name))
	}
	return parseFlags(slices.Concat(pod.Spec.Containers[0].Command, pod.Spec.Containers[0].Args)), nil
}

// parseFlags reads --name=value, and the forms that hand edits bring: --name value, and --name alone.
func parseFlags(args []string) flags {
	parsed := flags{}
	for i, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !joined {
			value = "true"
			if i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				value = args[i+1]
			}
		}
		parsed[name] = append(parsed[name], value)
	}
	return parsed
}

// strayManifests finds the likes of kube-apiserver.yaml.bak. The kubelet runs every
// file that is not hidden, whatever its extension, so the old copy can win over the
// one that kubeadm writes, and kubeadm then times out and rolls back.
func strayManifests(machine system.Machine) ([]host.StrayManifest, error) {
	entries, err := os.ReadDir(machine.Path(manifestDirectory))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A copy's name is the original's with something added.
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(len(a.Name()), len(b.Name())) })

	owners := map[string]string{}
	for _, name := range kubeadmPods {
		owners["kube-system/"+name] = manifestPath(name)
	}
	var strays []host.StrayManifest
	for _, entry := range entries {
		file := path.Join(manifestDirectory, entry.Name())
		pod, err := readManifest(machine, file)
		if strings.HasPrefix(entry.Name(), ".") || err != nil || pod.Kind != "Pod" {
			continue // The kubelet runs none of these.
		}
		key := cmp.Or(pod.Metadata.Namespace, "default") + "/" + pod.Metadata.Name
		if owners[key] = cmp.Or(owners[key], file); owners[key] != file {
			strays = append(strays, host.StrayManifest{Path: file, Pod: pod.Metadata.Name})
		}
	}
	return strays, nil
}

// refuseStrayManifests repeats a check of preflight, which may be days old, and
// which comes before the hooks that are apt to leave such a copy.
func refuseStrayManifests(machine system.Machine) error {
	strays, err := strayManifests(machine)
	problems := []error{err}
	for _, stray := range strays {
		if slices.Contains(kubeadmPods, stray.Pod) {
			problems = append(problems, fmt.Errorf("%s defines a second %s, and the kubelet may run either; move it out of that directory", stray.Path, stray.Pod))
		}
	}
	return errors.Join(problems...)
}

// derivedFlags are those whose values kubeadm works out from the cluster's configuration.
var derivedFlags = []string{
	"advertise-address", "client-ca-file", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "etcd-servers",
	"kubelet-client-certificate", "kubelet-client-key", "proxy-client-cert-file", "proxy-client-key-file",
	"requestheader-client-ca-file", "secure-port", "service-account-key-file", "service-account-signing-key-file",
	"service-cluster-ip-range", "tls-cert-file", "tls-private-key-file",
}

// constantFlags are those that kubeadm always writes the same. Both lists follow getAPIServerCommand in
// https://github.com/kubernetes/kubernetes/blob/v1.34.0/cmd/kubeadm/app/phases/controlplane/manifests.go.
var constantFlags = map[string]string{
	"allow-privileged":                   "true",
	"authorization-mode":                 "Node,RBAC",
	"enable-admission-plugins":           "NodeRestriction",
	"enable-bootstrap-token-auth":        "true",
	"kubelet-preferred-address-types":    "InternalIP,ExternalIP,Hostname",
	"requestheader-allowed-names":        "front-proxy-client",
	"requestheader-extra-headers-prefix": "X-Remote-Extra-",
	"requestheader-group-headers":        "X-Remote-Group",
	"requestheader-username-headers":     "X-Remote-User",
}

// customFlags are the API server's flags that kubeadm would not write unasked.
func customFlags(all flags) []host.Flag {
	var custom []host.Flag
	for name, values := range all {
		for _, value := range values {
			usual, constant := constantFlags[name]
			ownIssuer := name == "service-account-issuer" && strings.HasPrefix(value, "https://kubernetes.default.svc.")
			derived := slices.Contains(derivedFlags, name) && len(values) == 1
			if own := ownIssuer || derived || constant && value == usual; !own {
				custom = append(custom, host.NewFlag(name, value))
			}
		}
	}
	slices.Sort(custom)
	return custom
}
