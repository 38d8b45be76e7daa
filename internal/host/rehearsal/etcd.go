package rehearsal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/staticpod"
	"github.com/nodegate/nodegate/internal/words"
)

// leastBefore is the patch that etcd's guides ask for before each minor. No program can be asked that.
// See https://etcd.io/docs/latest/upgrades/.
var leastBefore = map[uint]*version.Version{6: version.MustParseGeneric("3.5.32"), 7: version.MustParseGeneric("3.6.11")}

// firstWithoutExperimental is the minor of etcd that no longer has flags named --experimental-*.
const firstWithoutExperimental = 7

func (r *Rehearsal) upgradesEtcd() bool {
	return r.machine.Exists(staticpod.Path(staticpod.Etcd)) && r.spec.Upgrade.Flags().Last("etcd-upgrade") != "false"
}

// etcdManifests asks kubeadm init, since the dry run of an upgrade leaves etcd out.
func (r *Rehearsal) etcdManifests(ctx context.Context, s stage) (installed, target string, err error) {
	render := func(kubeadm, version, patches string) (string, error) {
		file, err := r.writeConfiguration(s, version, patches)
		if err != nil {
			return "", err
		}
		output, err := r.kubeadm(ctx, kubeadm, "init", "phase", "etcd", "local", "--dry-run", "--config", file)
		if manifest := parseDryRun(output)[staticpod.Path(staticpod.Etcd)]; manifest != "" {
			return manifest, nil
		}
		return "", cmp.Or(err, errors.New("it printed no manifest of etcd"))
	}
	if installed, err = render("kubeadm", "", ""); err == nil {
		target, err = render(s.kubeadm, r.spec.Upgrade.Version, r.spec.Upgrade.Flags().Last("patches"))
	}
	return installed, target, err
}

var etcdImage = regexp.MustCompile(`/etcd:v?(\d+\.\d+\.\d+)`)

// etcdVersionIn is nil unless one of the images is etcd's, with a version for a tag.
func etcdVersionIn(images ...string) *version.Version {
	match := etcdImage.FindStringSubmatch(strings.Join(images, " "))
	if match == nil {
		return nil
	}
	parsed, _ := version.ParseGeneric(match[1]) // Nil for the likes of 03.5.1.
	return parsed
}

func (r *Rehearsal) checkEtcdPath(s stage) {
	running, err := staticpod.Read(r.machine, staticpod.Etcd)
	if err != nil || !r.upgradesEtcd() || r.images == nil {
		return
	}
	from, to := cmp.Or(r.etcd, etcdVersionIn(running.Image)), etcdVersionIn(r.images...)
	r.etcd = to
	if from == nil || to == nil {
		r.warn(checkEtcd, "left out, as the tag of etcd's image is no version")
		return
	}
	for _, finding := range etcdPath(from, to, r.configuration) {
		r.find(checkEtcd, finding.Blocks, fmt.Sprintf("v%s takes etcd from %s to %s, %s", s.version, from, to, finding.Message))
	}
}

var experimentalFlag = regexp.MustCompile(`experimental-[\w-]+`)

// etcdPath only warns of an early patch, since kubeadm's own versions of etcd are below what the guides ask for.
func etcdPath(from, to *version.Version, clusterConfiguration string) (findings []host.Finding) {
	const pin = "set etcd.local.imageTag in the ConfigMap kube-system/kubeadm-config"
	switch least := leastBefore[to.Minor()]; {
	case to.Minor() > from.Minor()+1:
		findings = append(findings, host.Finding{Blocks: true, Message: "and etcd cannot skip a minor; " + pin + " to the one between for an upgrade first"})
	case to.Minor() > from.Minor() && least != nil && from.LessThan(least):
		findings = append(findings, host.Finding{Message: fmt.Sprintf("whose guide asks for %s or later first; for that, %s for one upgrade", least, pin)})
	}
	var config struct {
		Etcd json.RawMessage `json:"etcd"`
	}
	_ = yaml.Unmarshal([]byte(clusterConfiguration), &config) // kubeadm has read it.
	if flags := experimentalFlag.FindAllString(string(config.Etcd), -1); flags != nil && to.Minor() >= firstWithoutExperimental {
		findings = append(findings, host.Finding{Blocks: true, Message: "which has no " + words.Sorted(flags) + "; replace that in the ConfigMap kube-system/kubeadm-config"})
	}
	return findings
}
