package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/words"
)

// overrideOptions are the flags that override and freeze share.
type overrideOptions struct {
	state       v1alpha1.OverrideState
	gates       []string
	length      span
	from, until instant
	reason      string
}

func newOverrideCommand(a *app) *cobra.Command {
	o := overrideOptions{state: v1alpha1.OverrideOpen}
	var all bool
	cmd := &cobra.Command{
		Use:   "override (NODE... | --all) (--for DURATION | --until TIME) --reason TEXT",
		Short: "Force gates open for a while",
		Long: `Force gates open for a while.

It creates a GateOverride, which records who you are and expires by itself.
Each use is an Event. No override opens a freeze.`,
		Example: `  nodegate override worker-1 --for 1h --reason "bad DIMM"
  nodegate override worker-1 worker-2 --gates settled,night --for 2h --reason "kernel CVE"
  nodegate override --all --gates alerts --until 2027-01-04T06:00:00Z --reason "Prometheus is moving"`,
		ValidArgsFunction: completeEach(a.nodeNames),
		RunE: func(cmd *cobra.Command, nodes []string) error {
			if all == (len(nodes) > 0) {
				return errors.New("either name the nodes or pass --all")
			}
			return a.createOverride(cmd.Context(), &o, nodes)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "Apply to every node")
	o.addFlags(cmd)
	return a.withOutputFlag(cmd)
}

func newFreezeCommand(a *app) *cobra.Command {
	o := overrideOptions{state: v1alpha1.OverrideClosed}
	cmd := &cobra.Command{
		Use:   "freeze [NODE...] (--for DURATION | --until TIME) --reason TEXT",
		Short: "Force gates closed for a while",
		Long: `Force gates closed for a while, for every node unless some are named.

A freeze wins over every override. It acts as any closed gate does: maintenance
that was already admitted finishes, and a rule that warns only warns.`,
		Example: `  nodegate freeze --until 2027-01-04 --reason holidays
  nodegate freeze db-1 --from "2027-01-08 18:00" --for 3d --reason "schema migration"`,
		ValidArgsFunction: completeEach(a.nodeNames),
		RunE:              func(cmd *cobra.Command, nodes []string) error { return a.createOverride(cmd.Context(), &o, nodes) },
	}
	o.addFlags(cmd)
	return a.withOutputFlag(cmd)
}

func (o *overrideOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&o.gates, "gates", nil, "Only these gates, not all")
	flags.Var(&o.length, "for", "How long it lasts, such as 90m or 2d")
	flags.Var(&o.until, "until", "When it ends: RFC 3339, a local date and time, or a date, which begins at 00:00 UTC")
	flags.Var(&o.from, "from", "When it begins, if not now")
	flags.StringVar(&o.reason, "reason", "", "Why; shown in refusals, Events and notifications")
}

func (o *overrideOptions) spec(nodes []string, now time.Time) (v1alpha1.GateOverrideSpec, error) {
	// The API keeps whole seconds; rounding up never cuts a short override to nothing.
	start := ptr.Deref(o.from.time, now.Truncate(time.Second).Add(time.Second))
	end := ptr.Deref(o.until.time, start.Add(time.Duration(o.length)))
	spec := v1alpha1.GateOverrideSpec{
		State: o.state, Gates: distinct(o.gates, strings.TrimSpace), Nodes: distinct(nodes, nodeName),
		Until: metav1.NewTime(end), Reason: strings.TrimSpace(o.reason),
	}
	if o.from.time != nil {
		spec.From = new(metav1.NewTime(start))
	}
	switch {
	case (o.until.time != nil) == (o.length > 0):
		return spec, errors.New("say when it ends, with either --for or --until")
	case !end.After(now) || o.from.time != nil && !end.After(start):
		return spec, fmt.Errorf("it would end at %s, before it takes effect", end.Format(time.RFC3339))
	case spec.Reason == "":
		return spec, errors.New("say why, with --reason")
	case o.gates != nil && len(spec.Gates) == 0, slices.Contains(spec.Gates, ""), slices.Contains(spec.Nodes, ""):
		// An unset shell variable must not widen the override to everything.
		return spec, errors.New("the name of a gate or a node is empty")
	}
	return spec, nil
}

func (a *app) createOverride(ctx context.Context, o *overrideOptions, nodes []string) error {
	spec, err := o.spec(nodes, time.Now())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := a.connect(); err != nil {
		return err
	}
	if err := cmp.Or(a.findNodes(ctx, spec.Nodes), a.findGates(ctx, spec.State, spec.Gates)); err != nil {
		return err
	}
	override, err := a.storeOverride(ctx, spec)
	if err != nil {
		return err
	}
	a.awaitPublished(ctx, override.Name)
	if a.output != formatText {
		return a.print(forExport(override, "GateOverride"))
	}
	_, err = fmt.Fprintf(a.out, "gateoverride/%s %s.\nTo end it sooner: kubectl delete gateoverride %[1]s\n", override.Name, printable(describeOverride(&override.Spec)))
	return err
}

func (a *app) storeOverride(ctx context.Context, spec v1alpha1.GateOverrideSpec) (*v1alpha1.GateOverride, error) {
	override := &v1alpha1.GateOverride{ObjectMeta: metav1.ObjectMeta{GenerateName: "override-"}, Spec: spec}
	if spec.State == v1alpha1.OverrideClosed {
		override.GenerateName = "freeze-"
	}
	switch err := a.client.Create(ctx, override); {
	case meta.IsNoMatchError(err):
		return nil, errors.New("this cluster has no GateOverride resource: install nodegate's chart first")
	case apierrors.IsInternalError(err):
		return nil, fmt.Errorf("%w\nIf nodegate is down, cordon with the annotation nodegate.dev/break-glass in the same patch", err)
	case err != nil:
		return nil, fmt.Errorf("creating the GateOverride: %w", err)
	}
	return override, nil
}

// findGates catches a mistyped name, for a user who may read the published policy.
func (a *app) findGates(ctx context.Context, state v1alpha1.OverrideState, names []string) error {
	published, _ := admission.ReadPublished(ctx, a.clientset, a.namespace())
	if published == nil || published.Policy == nil {
		return nil
	}
	for _, name := range names {
		named := admission.OverrideOf(&v1alpha1.GateOverride{Spec: v1alpha1.GateOverrideSpec{State: state, Gates: []string{name}}})
		if named.UnknownNames(published.Policy, nil) != "" {
			return fmt.Errorf("the policy has no gate %q; it has %s", name, cmp.Or(strings.Join(published.Policy.GateNames(), ", "), "none"))
		}
	}
	return nil
}

// awaitPublished gives the server a moment, so that the user's next command finds the override in force.
func (a *app) awaitPublished(ctx context.Context, name string) {
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		published, err := admission.ReadPublished(ctx, a.clientset, a.namespace())
		return err == nil && slices.ContainsFunc(published.Snapshot.Overrides, func(o gates.Override) bool { return o.Name == name }), err
	})
}

func describeOverride(spec *v1alpha1.GateOverrideSpec) string {
	text := fmt.Sprintf("holds %s %s for %s", cmp.Or(strings.Join(spec.Gates, ", "), "all gates"),
		strings.ToLower(string(spec.State)), cmp.Or(strings.Join(spec.Nodes, ", "), "all nodes"))
	if spec.From != nil {
		text += " from " + words.Time(spec.From.Time)
	}
	return text + " until " + words.Time(spec.Until.Time)
}
