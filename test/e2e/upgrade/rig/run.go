package rig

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
	// Template is a Job for an executor or a hook.
	Template = `{spec: {template: {spec: {containers: [{name: work, image: example.com/work}]}}}}`

	// ByJob is the start of most specs.
	ByJob = `
version: ` + NewVersion + `
executor: {job: {template: ` + Template + `}}
snapshot: {skip: true}
`

	// ByReplacement is the same for the replace executor.
	ByReplacement = `
version: ` + NewVersion + `
executor: {replace: {create: ` + Template + `, remove: ` + Template + `}}
snapshot: {skip: true}
`
)

// Run is the name of a ClusterUpgrade.
type Run string

var runsStarted int

// Manifest is a ClusterUpgrade with this spec.
func Manifest(name Run, spec string) string {
	return fmt.Sprintf("apiVersion: nodegate.dev/v1alpha1\nkind: ClusterUpgrade\nmetadata: {name: %s}\nspec:\n  %s",
		name, strings.ReplaceAll(spec, "\n", "\n  "))
}

// Start applies a run with the real kubectl.
func Start(ctx context.Context, spec string) Run {
	GinkgoHelper()
	runsStarted++
	name := Run(fmt.Sprint("run-", runsStarted))
	Expect(c.Apply(ctx, Manifest(name, spec)).Err()).NotTo(HaveOccurred())
	return name
}

// Status fails while the status answers an older spec.
func (r Run) Status(ctx context.Context) (v1alpha1.ClusterUpgradeStatus, error) {
	var object v1alpha1.ClusterUpgrade
	err := c.Client.Get(ctx, client.ObjectKey{Name: string(r)}, &object)
	if err == nil && object.Status.ObservedGeneration != object.Generation {
		err = fmt.Errorf("generation %d has not been observed", object.Generation)
	}
	return object.Status, err
}

// Await waits for a phase and a reason, and gives up at once if the run ends otherwise.
func (r Run) Await(ctx context.Context, phase v1alpha1.Phase, reason v1alpha1.Reason) v1alpha1.ClusterUpgradeStatus {
	GinkgoHelper()
	var status v1alpha1.ClusterUpgradeStatus
	steps.follow(func() (err error) {
		status, err = r.Status(ctx)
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

// Rests waits until a failed run has walked its undo list.
func (r Run) Rests(ctx context.Context, reason v1alpha1.Reason) v1alpha1.ClusterUpgradeStatus {
	GinkgoHelper()
	r.Shows(ctx, HaveField("Undo", HaveValue(HaveField("Name", "await-repair"))))
	return r.Await(ctx, v1alpha1.PhaseFailed, reason)
}

// Succeeds waits until the run has succeeded.
func (r Run) Succeeds(ctx context.Context) v1alpha1.ClusterUpgradeStatus {
	GinkgoHelper()
	return r.Await(ctx, v1alpha1.PhaseSucceeded, v1alpha1.ReasonSucceeded)
}

// Says waits until the run's message holds the text.
func (r Run) Says(ctx context.Context, text string) {
	GinkgoHelper()
	r.Shows(ctx, HaveField("Message", ContainSubstring(text)))
}

// Shows waits until the status matches, and gives up at once if the run ends first.
func (r Run) Shows(ctx context.Context, matcher OmegaMatcher) {
	GinkgoHelper()
	Eventually(func() (v1alpha1.ClusterUpgradeStatus, error) {
		status, err := r.Status(ctx)
		if matches, _ := matcher.Match(status); err == nil && status.Phase.Ended() && !matches {
			err = StopTrying(fmt.Sprintf("the run has ended: %s: %s", status.Phase, status.Message))
		}
		return status, err
	}).Should(matcher)
}

// Steer merges JSON fields into the spec.
func (r Run) Steer(ctx context.Context, fields string) {
	GinkgoHelper()
	object := &v1alpha1.ClusterUpgrade{}
	object.Name = string(r)
	Expect(c.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"spec":{`+fields+`}}`)))).To(Succeed())
}

// Traces lists all that a run may have left on the nodes.
func Traces(ctx context.Context) []string {
	var found []string
	for _, node := range Nodes(ctx) {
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

// Versions lists the kubelets' versions, in order of the nodes' names.
func Versions(ctx context.Context) []string {
	var all []string
	for _, node := range Nodes(ctx) {
		all = append(all, node.Status.NodeInfo.KubeletVersion)
	}
	return all
}

// Findings lists a plan's findings of one severity, each after its node's name.
func Findings(status v1alpha1.ClusterUpgradeStatus, severity v1alpha1.Severity) []string {
	var all []string
	for _, finding := range status.Plan.Findings {
		if finding.Severity == severity {
			all = append(all, strings.TrimSpace(finding.Node+" "+finding.Message))
		}
	}
	return all
}

// Hooks is the hooks of a spec, given each one's fields but for its template.
func Hooks(fields ...string) string {
	return "hooks:\n- {" + strings.Join(fields, ", template: "+Template+"}\n- {") + ", template: " + Template + "}\n"
}
