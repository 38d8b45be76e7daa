package rehearsal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/internal/host/staticpod"
)

const kubeletFile = "/var/lib/kubelet/config.yaml"

// files are the contents of what kubeadm would write, by path.
type files map[string]string

var (
	wouldWrite = regexp.MustCompile(`\[dryrun\] Would write file "([^"]+)" with content:\n`)
	nextLine   = regexp.MustCompile(`(?m)^\[`)
	// chatter is kubeadm's log, its warnings, and the advice that ends each of its errors.
	chatter = regexp.MustCompile(`(?m)^([IWE]\d{4} .*|\s*\[WARNING.*|To see the stack trace.*|\[preflight\] If you know what.*|.*Some fatal errors occurred:)$`)
)

// parseDryRun finds the files among kubeadm's other output, whose lines begin with a phase in brackets.
func parseDryRun(output string) files {
	written := files{}
	for _, match := range wouldWrite.FindAllStringSubmatchIndex(output, -1) {
		written[output[match[2]:match[3]]] = nextLine.Split(output[match[1]:], 2)[0]
	}
	return written
}

func (r *Rehearsal) kubeadm(ctx context.Context, program string, args ...string) (string, error) {
	r.machine.Logf("+ %s %s", program, strings.Join(args, " "))
	stdout, stderr, err := r.machine.Capture(ctx, program, args...)
	if complaint := strings.TrimSpace(chatter.ReplaceAllString(stderr, "")); err != nil && complaint != "" {
		err = errors.New(complaint)
	}
	return stdout, err
}

// dryRun leaves out what the run sees to before its turn: the kubelets' skew, and a control plane that is not Ready.
func (r *Rehearsal) dryRun(ctx context.Context, s stage) {
	upgrade := r.spec.Upgrade
	args := append(upgrade.Arguments("ControlPlaneNodesReady"), "--dry-run")
	// kubeadm does not take --force beside a file.
	if upgrade.Apply && upgrade.Flags().Last("config") == "" {
		args = append(args, "--force")
	}
	output, err := r.kubeadm(ctx, s.kubeadm, args...)
	if err != nil {
		r.block(checkKubeadm, "kubeadm v%s would refuse the upgrade; mend that, or excuse the check in the run's kubeadm flags: %v", s.version, err)
		return
	}
	r.written = parseDryRun(output)
}

// initConfiguration spares kubeadm its guesses, which fail on a node with no default route or two runtimes.
type initConfiguration struct {
	APIVersion       json.RawMessage `json:"apiVersion"`
	Kind             string          `json:"kind"`
	LocalAPIEndpoint struct {
		AdvertiseAddress string `json:"advertiseAddress"`
	} `json:"localAPIEndpoint"`
	NodeRegistration struct {
		Name      string `json:"name"`
		CRISocket string `json:"criSocket"`
	} `json:"nodeRegistration"`
	Patches struct {
		Directory string `json:"directory"`
	} `json:"patches,omitzero"`
}

// writeConfiguration writes the cluster's for this node. An empty version keeps the cluster's own.
func (r *Rehearsal) writeConfiguration(s stage, version, patches string) (string, error) {
	var cluster map[string]json.RawMessage
	if err := yaml.Unmarshal([]byte(r.configuration), &cluster); err != nil || cluster == nil {
		return "", cmp.Or(err, errors.New("it is empty"))
	}
	if version != "" {
		cluster["kubernetesVersion"] = json.RawMessage(strconv.Quote(version))
	}
	// A worker has neither pod, and nothing that it asks depends on them.
	server, _ := staticpod.Read(r.machine, staticpod.APIServer)
	etcd, _ := staticpod.Read(r.machine, staticpod.Etcd)
	node := initConfiguration{APIVersion: cluster["apiVersion"], Kind: "InitConfiguration"}
	node.LocalAPIEndpoint.AdvertiseAddress = cmp.Or(server.Flags.Last("advertise-address"), "192.0.2.1")
	node.NodeRegistration.Name, node.NodeRegistration.CRISocket = cmp.Or(etcd.Flags.Last("name"), "node"), r.RuntimeEndpoint()
	node.Patches.Directory = patches
	first, nodeErr := yaml.Marshal(node)
	second, err := yaml.Marshal(cluster)
	if err := cmp.Or(nodeErr, err); err != nil {
		return "", err
	}
	return r.write(s, "kubeadm.yaml", string(first)+"---\n"+string(second))
}

// tryConfiguration has kubeadm read the cluster's configuration, name its images, and rewrite it as the upgrade would.
func (r *Rehearsal) tryConfiguration(ctx context.Context, s stage) {
	var target string
	if r.spec.Upgrade.Apply {
		target = "v" + s.version.String()
	} else if r.images != nil {
		return // The control plane answers for the later versions.
	}
	var images, migrated string
	file, err := r.writeConfiguration(s, target, "")
	if err == nil {
		images, err = r.kubeadm(ctx, s.kubeadm, "config", "images", "list", "--config", file)
	}
	if err == nil {
		migrated, err = r.kubeadm(ctx, s.kubeadm, "config", "migrate", "--old-config", file)
	}
	r.images = strings.Fields(images)
	if err != nil {
		r.block(checkKubeadm, "kubeadm v%s would refuse the ClusterConfiguration; mend it in the ConfigMap kube-system/kubeadm-config: %v", s.version, err)
	}
	for document := range strings.SplitSeq(migrated, "\n---\n") {
		if strings.Contains(document, "\nkind: ClusterConfiguration\n") {
			r.configuration = document
		}
	}
}
