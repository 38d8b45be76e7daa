package lab

import (
	"context"
	"errors"
	"os"

	"github.com/nodegate/nodegate/hack/programs"
)

func (l *Lab) fetchPrograms(ctx context.Context) error {
	wanted := []programs.Package{programs.Etcd, programs.Helm3}
	for _, version := range l.Options.offered() {
		wanted = append(wanted, programs.KubernetesServer(version), programs.KubernetesNode(version), programs.KubernetesClient(version))
	}
	return programs.Fetch(ctx, l.progress, wanted...)
}

func kubernetesProgram(name, version string) string {
	switch name {
	case "kubectl":
		return programs.KubernetesClient(version).Path(name)
	case "kubeadm", "kubelet", "kube-proxy":
		return programs.KubernetesNode(version).Path(name)
	}
	return programs.KubernetesServer(version).Path(name)
}

func (l *Lab) linkClients(context.Context) error {
	return errors.Join(
		os.Symlink(kubernetesProgram("kubectl", releases[len(releases)-1]), l.Program("kubectl")),
		os.Symlink(programs.Helm3.Path("helm"), l.Program("helm")))
}
