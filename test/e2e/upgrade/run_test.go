package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/drain"
)

const (
	template = `{spec: {template: {spec: {containers: [{name: work, image: example.com/work}]}}}}`

	// byJob is the start of most specs.
	byJob = `
version: ` + newVersion + `
executor: {job: {template: ` + template + `}}
snapshot: {skip: true}
`
)

// run is the name of a ClusterUpgrade.
type run string

var runsStarted int

func manifest(name run, spec string) string {
	return fmt.Sprintf("apiVersion: nodegate.dev/v1alpha1\nkind: ClusterUpgrade\nmetadata: {name: %s}\nspec:\n  %s",
		name, strings.ReplaceAll(spec, "\n", "\n  "))
}

// start applies a run with the real kubectl.
func start(ctx context.Context, spec string) run {
	GinkgoHelper()
	runsStarted++
	name := run(fmt.Sprint("run-", runsStarted))
	Expect(c.Apply(ctx, manifest(name, spec)).Err()).NotTo(HaveOccurred())
	return name
}

func (r run) status(ctx context.Context) (v1alpha1.ClusterUpgradeStatus, error) {
	var object v1alpha1.ClusterUpgrade
	err := c.Client.Get(ctx, client.ObjectKey{Name: string(r)}, &object)
	if err == nil && object.Status.ObservedGeneration != object.Generation {
		err = fmt.Errorf("generation %d has not been observed", object.Generation)
	}
	return object.Status, err
}

func (r run) await(ctx context.Context, phase v1alpha1.Phase, reason v1alpha1.Reason) v1alpha1.ClusterUpgradeStatus {
	GinkgoHelper()
	var status v1alpha1.ClusterUpgradeStatus
	steps.follow(func() (err error) {
		status, err = r.status(ctx)
		state := fmt.Sprintf("%s/%s: %s", status.Phase, status.Reason, status.Message)
		switch {
		case status.Phase.Ended() && status.Phase != phase:
			return StopTrying("the run has ended: " + state)
		case status.Phase != phase || status.Reason != reason:
			return errors.Join(err, fmt.Errorf("want %s/%s, have %s", phase, reason, state))
		}
		return err
	})
	return status
}

// rests waits until a failed run has walked its undo list.
func (r run) rests(ctx context.Context, reason v1alpha1.Reason) v1alpha1.ClusterUpgradeStatus {
	GinkgoHelper()
	Eventually(r.status).WithContext(ctx).Should(HaveField("Undo", HaveValue(HaveField("Name", "await-repair"))))
	return r.await(ctx, v1alpha1.PhaseFailed, reason)
}

func (r run) succeeds(ctx context.Context) v1alpha1.ClusterUpgradeStatus {
	GinkgoHelper()
	return r.await(ctx, v1alpha1.PhaseSucceeded, v1alpha1.ReasonSucceeded)
}

func (r run) says(ctx context.Context, text string) {
	GinkgoHelper()
	Eventually(r.status).WithContext(ctx).Should(HaveField("Message", ContainSubstring(text)))
}

// steer merges JSON fields into the spec.
func (r run) steer(ctx context.Context, fields string) {
	GinkgoHelper()
	object := &v1alpha1.ClusterUpgrade{}
	object.Name = string(r)
	Expect(c.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"spec":{`+fields+`}}`)))).To(Succeed())
}

// traces lists all that a run may have left on the nodes.
func traces(ctx context.Context) []string {
	var found []string
	for _, node := range nodes(ctx) {
		if node.Spec.Unschedulable {
			found = append(found, node.Name+" is cordoned")
			delete(node.Annotations, drain.OwnerAnnotation)
		}
		if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded {
			found = append(found, node.Name+" is out of load balancers")
		}
		if marks := fmt.Sprint(node.Spec.Taints, node.Labels, node.Annotations); strings.Contains(marks, "nodegate.dev") {
			found = append(found, node.Name+" has "+marks)
		}
	}
	return found
}

func versions(ctx context.Context) []string {
	var all []string
	for _, node := range nodes(ctx) {
		all = append(all, node.Status.NodeInfo.KubeletVersion)
	}
	return all
}

func findings(status v1alpha1.ClusterUpgradeStatus, severity v1alpha1.Severity) []string {
	var all []string
	for _, finding := range status.Plan.Findings {
		if finding.Severity == severity {
			all = append(all, strings.TrimSpace(finding.Node+" "+finding.Message))
		}
	}
	return all
}
