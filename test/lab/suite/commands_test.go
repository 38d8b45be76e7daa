//go:build lab

package suite

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/test/lab"
)

// commandTimeout is several times what the longest run takes on a busy machine.
const commandTimeout = 40 * time.Minute

// settingsFile holds what every run in the lab needs.
const settingsFile = "../run.yaml"

func labSettings() v1alpha1.RunSettings {
	data, err := os.ReadFile(settingsFile)
	Expect(err).NotTo(HaveOccurred())
	var settings v1alpha1.RunSettings
	Expect(yaml.UnmarshalStrict(data, &settings)).To(Succeed())
	return settings
}

// result is how a command ended.
type result struct {
	Code   int
	Output string
}

func exitWith(code int) OmegaMatcher { return HaveField("Code", code) }

// execute shows a command's output as it comes, and returns it too.
func execute(ctx context.Context, input []byte, program string, args ...string) result {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	GinkgoWriter.Println("$", program, strings.Join(args, " "))
	var output strings.Builder
	cmd := cluster.Client(ctx, program, args...)
	cmd.Stdin, cmd.Stdout = bytes.NewReader(input), io.MultiWriter(&output, GinkgoWriter)
	cmd.Stderr = cmd.Stdout
	Expect(cmd.Start()).To(Succeed())
	_ = cmd.Wait() // the exit code tells
	return result{cmd.ProcessState.ExitCode(), output.String()}
}

// nodegate runs a command that makes a run, with the lab's settings as its file.
func nodegate(ctx context.Context, args ...string) result {
	GinkgoHelper()
	return execute(ctx, nil, "nodegate", append(args, "-f", settingsFile)...)
}

func nodegateWith(ctx context.Context, settings v1alpha1.RunSettings, args ...string) result {
	GinkgoHelper()
	spec, err := json.Marshal(settings)
	Expect(err).NotTo(HaveOccurred())
	return execute(ctx, spec, "nodegate", append(args, "-f", "-")...)
}

func kubectl(ctx context.Context, args ...string) string {
	GinkgoHelper()
	out, err := cluster.Kubectl(ctx, args...)
	Expect(err).NotTo(HaveOccurred())
	return strings.TrimSpace(out)
}

// on runs a shell script on a node.
func on(ctx context.Context, node, script string, args ...string) string {
	GinkgoHelper()
	out, err := cluster.Exec(ctx, node, append([]string{"sh", "-euc", script, "sh"}, args...)...)
	Expect(err).NotTo(HaveOccurred())
	return strings.TrimSpace(out)
}

func cordoned(ctx context.Context) []string {
	GinkgoHelper()
	return strings.Fields(kubectl(ctx, "get", "nodes", "--output=jsonpath={.items[?(@.spec.unschedulable)].metadata.name}"))
}

// createSSHSecret makes the Secret "ssh", for the machines that the lab has now.
func createSSHSecret(ctx context.Context) {
	GinkgoHelper()
	knownHosts, err := cluster.KnownHosts()
	Expect(err).NotTo(HaveOccurred())
	kubectl(ctx, "create", "secret", "generic", "ssh", "--namespace", lab.Namespace,
		"--from-file=ssh-privatekey="+cluster.SSHKey(), "--from-literal=known_hosts="+knownHosts)
}

func getRun(ctx context.Context, name string) (*v1alpha1.ClusterUpgrade, error) {
	var run v1alpha1.ClusterUpgrade
	return &run, api.Get(ctx, client.ObjectKey{Name: name}, &run)
}

func listNodes(ctx context.Context) ([]corev1.Node, error) {
	var list corev1.NodeList
	err := api.List(ctx, &list)
	return list.Items, err
}

func listPods(ctx context.Context, options ...client.ListOption) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := api.List(ctx, &list, options...)
	return list.Items, err
}

func controllerPods(ctx context.Context) []corev1.Pod {
	GinkgoHelper()
	pods, err := listPods(ctx, client.InNamespace(lab.Namespace), client.MatchingLabels{"app.kubernetes.io/instance": lab.Namespace})
	Expect(err).NotTo(HaveOccurred())
	Expect(pods).NotTo(BeEmpty())
	return pods
}

// joinStraggler adds a worker at the old version, as a machine made from a stale image would be.
func joinStraggler(ctx context.Context, name string) lab.Node {
	GinkgoHelper()
	node, err := cluster.AddMachine(ctx, name, oldVersion)
	Expect(err).NotTo(HaveOccurred())
	joinOld(ctx, name)
	return node
}

func joinOld(ctx context.Context, name string) {
	GinkgoHelper()
	join, err := cluster.JoinCommand(ctx)
	Expect(err).NotTo(HaveOccurred())
	on(ctx, name, `"$@"`, join...)
	kubectl(ctx, "wait", "node", name, "--for=condition=Ready", "--timeout=5m")
	Expect(kubectl(ctx, "get", "node", name, "--output=jsonpath={.status.nodeInfo.kubeletVersion}")).To(Equal(oldVersion))
}

// expectEverythingAt asks both the cluster and the nodes' own disks.
func expectEverythingAt(ctx context.Context, version string) {
	GinkgoHelper()
	nodes, err := listNodes(ctx)
	Expect(err).NotTo(HaveOccurred())
	Expect(nodes).To(HaveEach(And(HaveField("Status.NodeInfo.KubeletVersion", version), HaveField("Spec.Unschedulable", false))))
	for _, node := range nodes {
		Expect(node.Spec.Taints).NotTo(ContainElement(HaveField("Key", HavePrefix("nodegate.dev/"))), node.Name)
		Expect(packageVersions(ctx, node.Name)).To(HaveEach(version), node.Name)
		Expect(strings.Fields(on(ctx, node.Name, "apt-mark showhold"))).To(ConsistOf("kubeadm", "kubectl", "kubelet"), node.Name)
	}
	// A kubelet takes a moment to report a static pod that it has started afresh,
	// and Kubernetes keeps a deleted node's pods for up to 80 s.
	Eventually(cluster.Kubectl).WithContext(ctx).
		WithArguments("get", "pods", "--namespace=kube-system", "--selector=component!=etcd,k8s-app!=kube-dns,!job-name",
			"--output=jsonpath={.items[*].status.containerStatuses[*].image}").
		Should(WithTransform(strings.Fields, And(HaveLen(3*cluster.Options.ControlPlanes+len(nodes)), HaveEach(HaveSuffix(":"+version)))))
}

func packageVersions(ctx context.Context, node string) []string {
	GinkgoHelper()
	return strings.Fields(on(ctx, node, `dpkg-query --show --showformat='v${source:Upstream-Version} ' kubeadm kubelet kubectl`))
}
