package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// runFlags are the common settings of a run. Each one that is given wins over the file.
type runFlags struct {
	file           string
	to             string
	via            []string
	reboot         string
	selector       string
	maxUnavailable string
	sshSecret      string
	sshUser        string
	drainTimeout   span
	onBlocked      []string
	force          bool
	skipSnapshot   bool
	// given tells --force=false from no flag.
	given func(flag string) bool
}

var (
	rebootPolicies = []v1alpha1.RebootPolicy{v1alpha1.RebootNever, v1alpha1.RebootIfRequired, v1alpha1.RebootAlways}
	exactVersion   = regexp.MustCompile(`^v?1\.\d+\.\d+(\+\S+)?$`)
)

func (f *runFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.given = flags.Changed
	flags.StringVarP(&f.file, "filename", "f", "", "A ClusterUpgrade manifest, or only its spec, with any other settings; flags win over it")
	flags.StringVarP(&f.selector, "selector", "l", "", "Work only on nodes with these labels; an upgrade always covers the control plane")
	flags.StringVar(&f.maxUnavailable, "max-unavailable", "", "Workers to work on at once, as a count or a percentage, within the policy's budget (default 1)")
	flags.StringVar(&f.sshSecret, "ssh-secret", "", "Reach the nodes over SSH with this Secret, not from a privileged pod")
	flags.StringVar(&f.sshUser, "ssh-user", "", "The user to log in as over SSH (default root)")
	flags.Var(&f.drainTimeout, "drain-timeout", "How long a drain may take before the node is put back (default 30m)")
	flags.StringSliceVar(&f.onBlocked, "on-blocked", nil, "What to try, in order, for a pod whose budget can never allow an eviction: wait, surge, delete (default surge)")
	flags.BoolVar(&f.force, "force", false, "Also evict pods that no controller would replace")
	offerFlagValues(cmd, "on-blocked", "wait", "surge", "delete")
}

// addUpgrade adds the flags that only make sense with a version.
func (f *runFlags) addUpgrade(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "", "The version to upgrade to, such as v1.34.3")
	flags.StringSliceVar(&f.via, "via", nil, "The patch release to use for each minor on the way (default the newest)")
	flags.StringVar(&f.reboot, "reboot", "", "Which nodes to reboot: Never, IfRequired or Always (default Never)")
	flags.BoolVar(&f.skipSnapshot, "skip-snapshot", false, "Upgrade without saving etcd first")
	offerFlagValues(cmd, "reboot", "Never", "IfRequired", "Always")
}

// versionGoesInAFlag refuses arguments, and helps those who type a version as kubeadm takes it.
func versionGoesInAFlag(cmd *cobra.Command, args []string) error {
	if len(args) == 1 && exactVersion.MatchString(args[0]) {
		return fmt.Errorf("the version goes after --to: %s --to %s", cmd.CommandPath(), args[0])
	}
	return cobra.NoArgs(cmd, args)
}

// build makes the run that the file and the flags describe. The API server checks the rest.
func (f *runFlags) build(a *app) (*v1alpha1.ClusterUpgrade, error) {
	run := &v1alpha1.ClusterUpgrade{}
	if f.file != "" {
		var err error
		if run, err = a.readRunFile(f.file); err != nil {
			return nil, err
		}
	}
	spec := &run.Spec
	return run, errors.Join(f.setVersions(spec), f.setReboot(spec), f.setNodes(spec), f.setSSH(spec), f.setDrain(&spec.Drain))
}

func (f *runFlags) setVersions(spec *v1alpha1.ClusterUpgradeSpec) (err error) {
	if f.skipSnapshot {
		spec.Snapshot = v1alpha1.Snapshot{Skip: true}
	} else if f.given("skip-snapshot") {
		spec.Snapshot.Skip = false
	}
	if f.via != nil {
		spec.Via = make([]v1alpha1.Version, len(f.via))
	}
	for i, text := range f.via {
		if spec.Via[i], err = parseExactVersion(text); err != nil {
			return err
		}
	}
	if text := cmp.Or(f.to, string(spec.Version)); text != "" {
		spec.Version, err = parseExactVersion(text)
	}
	return err
}

func parseExactVersion(text string) (v1alpha1.Version, error) {
	if text = strings.TrimSpace(text); !exactVersion.MatchString(text) {
		return "", fmt.Errorf("%q is not an exact Kubernetes version, such as v1.34.3", text)
	}
	return v1alpha1.Version("v" + strings.TrimPrefix(text, "v")), nil
}

func (f *runFlags) setReboot(spec *v1alpha1.ClusterUpgradeSpec) error {
	if f.reboot == "" {
		return nil
	}
	for _, policy := range rebootPolicies {
		if strings.EqualFold(string(policy), strings.ReplaceAll(f.reboot, "-", "")) {
			spec.Reboot = policy
			return nil
		}
	}
	return fmt.Errorf("%q does not say when to reboot: use IfRequired or Always", f.reboot)
}

func (f *runFlags) setNodes(spec *v1alpha1.ClusterUpgradeSpec) (err error) {
	if f.maxUnavailable != "" {
		if len(spec.Pools) > 0 {
			return errors.New("--max-unavailable cannot be combined with pools: set maxUnavailable on each pool")
		}
		spec.Pools = []v1alpha1.Pool{{Name: "workers", MaxUnavailable: new(intstr.Parse(f.maxUnavailable))}}
	}
	if f.selector != "" {
		if spec.Nodes, err = parseNodeSelector(f.selector); err != nil {
			return fmt.Errorf("reading --selector: %w", err)
		}
	}
	return nil
}

var selectorOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.In:           metav1.LabelSelectorOpIn,
	selection.NotIn:        metav1.LabelSelectorOpNotIn,
	selection.NotEquals:    metav1.LabelSelectorOpNotIn,
	selection.Exists:       metav1.LabelSelectorOpExists,
	selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// parseNodeSelector takes what kubectl's -l takes. metav1.ParseToLabelSelector would refuse !=,
// and read a=1,a=2, which selects nothing, as a=2.
func parseNodeSelector(text string) (*metav1.LabelSelector, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, err
	}
	selector := &metav1.LabelSelector{}
	for _, r := range requirements {
		key, values := r.Key(), r.ValuesUnsorted()
		if operator, isExpression := selectorOperators[r.Operator()]; isExpression {
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: values})
			continue
		}
		if r.Operator() != selection.Equals && r.Operator() != selection.DoubleEquals {
			return nil, fmt.Errorf("%s: a run cannot select nodes with < or >", &r)
		}
		if other, isSet := selector.MatchLabels[key]; isSet && other != values[0] {
			return nil, fmt.Errorf("no node has two values of %s: to select either, write '%[1]s in (%s,%s)'", key, other, values[0])
		}
		selector.MatchLabels = labels.Merge(selector.MatchLabels, labels.Set{key: values[0]})
	}
	return selector, nil
}

func (f *runFlags) setSSH(spec *v1alpha1.ClusterUpgradeSpec) error {
	if f.sshSecret == "" && f.sshUser == "" {
		return nil
	}
	ssh := cmp.Or(spec.Executor.SSH, &v1alpha1.SSHExecutor{})
	ssh.SecretName, ssh.User = cmp.Or(f.sshSecret, ssh.SecretName), cmp.Or(f.sshUser, ssh.User)
	if ssh.SecretName == "" {
		return errors.New("--ssh-user needs --ssh-secret")
	}
	spec.Executor = v1alpha1.Executor{SSH: ssh}
	return nil
}

func (f *runFlags) setDrain(drain *v1alpha1.Drain) error {
	if f.given("force") {
		drain.Force = f.force
	}
	if f.onBlocked != nil {
		drain.OnBlocked = nil
	}
	for _, action := range f.onBlocked {
		drain.OnBlocked = append(drain.OnBlocked, v1alpha1.BlockedAction(strings.ToLower(strings.TrimSpace(action))))
	}
	if f.drainTimeout > 0 {
		drain.Timeout = v1alpha1.Duration(time.Duration(f.drainTimeout).String())
	} else if f.given("drain-timeout") {
		return errors.New("--drain-timeout must be positive: a run gives every drain a deadline")
	}
	return nil
}
