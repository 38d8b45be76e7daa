package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/sleep"
)

const checkInterval = time.Second / 2

type checkOptions struct {
	node       string
	operation  string
	user       string
	groups     []string
	wait       span
	policyFile string
	at         instant
}

func newCheckCommand(a *app) *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check [NODE]",
		Short: "Show whether the gates would let a node be taken out of service",
		Long: `Show whether the gates would let a node be taken out of service.

It decides as the webhook does, on what the server last published, and changes
nothing. Without a node, the gates judge the cluster as a whole.

Exit codes: 0 open, 2 closed, 3 unknown. Closed gates give 2 even where the
policy would only warn.`,
		Example: `  nodegate check worker-1
  nodegate check worker-1 --wait 30m && ./patch-and-reboot worker-1
  nodegate check worker-1 --operation lock --for-user system:serviceaccount:kube-system:kured
  nodegate check --policy policy.yaml --operation reboot --at 2027-01-04T03:00:00Z`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeByPosition(a.nodeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if o.node = nodeName(args[0]); o.node == "" {
					return errors.New("the node's name is empty")
				}
			}
			return a.explainImpersonation(a.check(cmd.Context(), &o))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.operation, "operation", string(gates.OperationCordon), "What is to be done: cordon, job, kured's lock, or a run's upgrade or reboot")
	flags.StringVar(&o.user, "for-user", "", "Ask for this user, not for yourself")
	flags.StringArrayVar(&o.groups, "for-group", nil, "A group of that user; may be repeated")
	flags.Var(&o.wait, "wait", "Wait this long for the gates to open")
	flags.StringVar(&o.policyFile, "policy", "", "Use this policy (- for standard input) and read its sources directly; needs no install")
	flags.Var(&o.at, "at", "Decide as if it were this time, on today's data")
	offerFlagValues(cmd, "operation", "cordon", "job", "lock", "upgrade", "reboot")
	cmd.MarkFlagsMutuallyExclusive("wait", "at")
	return a.withOutputFlag(cmd)
}

// explainImpersonation helps those who take kubectl's --as for --for-user.
func (a *app) explainImpersonation(err error) error {
	user := a.kubeconfig.overrides.AuthInfo.Impersonate
	if user == "" || !apierrors.IsForbidden(err) {
		return err
	}
	hint := "--for-user " + user
	if !strings.Contains(user, ":") {
		hint += ", or for a service account --for-user system:serviceaccount:NAMESPACE:" + user
	}
	return fmt.Errorf("%w\n--as reads the cluster with that user's rights. To ask what the gates would tell them, pass %s", err, hint)
}

func (a *app) check(ctx context.Context, o *checkOptions) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, err := a.newCheck(ctx, o)
	if err != nil {
		return err
	}
	decide := func() (gates.Verdict, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return c.Decide(ctx, o.at.time)
	}
	verdict, err := decide()
	if err != nil {
		return err
	}
	verdict = a.awaitOpen(ctx, time.Duration(o.wait), verdict, decide)
	if a.output != formatText {
		err = a.print(verdict)
	} else {
		err = printVerdict(a.out, &verdict, ptr.Deref(o.at.time, time.Now()))
	}
	return cmp.Or(err, exitFor(verdict.State))
}

func exitFor(state gates.State) error {
	switch state {
	case gates.Open:
		return nil
	case gates.Closed:
		return exitBlocked
	default:
		return exitUnknown
	}
}

func (a *app) newCheck(ctx context.Context, o *checkOptions) (*admission.Check, error) {
	operation, err := gates.ParseOperation(o.operation)
	if err != nil {
		return nil, fmt.Errorf("--operation: %w", err)
	}
	forAnother := o.user != "" || o.groups != nil
	if operation.IsRun() && forAnother {
		return nil, fmt.Errorf("operation %s is only that of nodegate's own runs; for a user, ask about cordon, job, lock or take", operation)
	}
	policy, err := a.policyToCheck(o.policyFile)
	if err != nil {
		return nil, err
	}
	if err := a.connect(); err != nil {
		return nil, err
	}
	c := &admission.Check{Client: a.clientset, Namespace: a.namespace(), Node: o.node, Request: gates.Request{Operation: operation}}
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if forAnother {
		c.Request.User, c.Request.Groups = o.user, append(kube.ImpliedGroups(o.user), o.groups...)
	} else if c.Request.User, c.Request.Groups, err = kube.WhoAmI(bounded, c.Client); err != nil {
		return nil, err
	}
	c.Exempt = policy == nil && !operation.IsOwnWork() && admission.IsExempt(bounded, c.Client, c.Namespace, c.Request.User)
	c.Read, err = a.stateSource(ctx, policy)
	return c, err
}

// awaitOpen asks again until the gates open or the wait is over. A failed read is
// no reason to stop: the API server may be what is being upgraded.
func (a *app) awaitOpen(ctx context.Context, limit time.Duration, verdict gates.Verdict, decide func() (gates.Verdict, error)) gates.Verdict {
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for told := ""; verdict.State != gates.Open && limit > 0; {
		if verdict.Message != told {
			told = verdict.Message
			fmt.Fprintln(a.errOut, "waiting:", printable(told))
		}
		if sleep.For(waiting, checkInterval) != nil {
			break
		}
		switch next, err := decide(); {
		case err == nil:
			verdict = next
		case ctx.Err() == nil:
			verdict = gates.Undecided(err.Error())
		}
	}
	return verdict
}

func printVerdict(out io.Writer, verdict *gates.Verdict, now time.Time) error {
	if len(verdict.Gates) > 0 {
		rows := [][]string{{"GATE", "STATE", "OPENS IN", "DATA AGE", "DETAIL"}}
		for _, gate := range verdict.Gates {
			state, opens, age := string(gate.State), "-", "-"
			if gate.State != gates.Open {
				state = strings.ToUpper(state)
			}
			if !gate.OpensAt.IsZero() {
				opens = duration.HumanDuration(gate.OpensAt.Sub(now))
			}
			if gate.DataAge > 0 {
				age = duration.HumanDuration(time.Duration(gate.DataAge))
			}
			rows = append(rows, []string{gate.Name, state, opens, age, gate.Evidence})
		}
		if err := printTable(out, rows); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	colours := map[gates.State]colour{gates.Open: green, gates.Closed: red, gates.Unknown: yellow}
	_, err := fmt.Fprintf(out, "%s: %s\n", paint(out, colours[verdict.State], string(verdict.State)), printable(verdict.Message))
	return err
}

type stateSource = func(context.Context) (*admission.Published, error)

// policyToCheck reads the file that --policy names. With none it returns nil.
func (a *app) policyToCheck(path string) (*gates.Policy, error) {
	if path == "" {
		return nil, nil //nolint:nilnil // The published policy is used.
	}
	data, err := a.readFileUpTo(path, gates.MaxPolicySize)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	policy, err := gates.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s is invalid: %w", inputName(path), err)
	}
	return policy, nil
}

func (a *app) stateSource(ctx context.Context, policy *gates.Policy) (stateSource, error) {
	if policy == nil {
		return a.publishedState(), nil
	}
	collector := gates.NewCollector(a.clientset, policy, gates.Options{Namespace: a.namespace()})
	go collector.Run(ctx)
	// A source that has not answered by then reads as unknown.
	if err := sleep.Until(ctx, collector.Synced(), requestTimeout); err != nil {
		return nil, err
	}
	return func(context.Context) (*admission.Published, error) {
		return &admission.Published{At: time.Now(), Policy: policy, Snapshot: collector.Snapshot(), Namespace: a.namespace(), ServiceAccount: defaultRelease}, nil
	}, nil
}

func (a *app) publishedState() stateSource {
	warned := ""
	return func(ctx context.Context) (*admission.Published, error) {
		published, err := admission.ReadPublished(ctx, a.clientset, a.namespace())
		if errors.Is(err, admission.ErrNotPublished) {
			return nil, fmt.Errorf("%w; pass the --namespace that it is installed in, or --policy FILE to check without it", err)
		}
		if err == nil && published.Policy != nil && published.PolicyProblem != warned {
			warned = published.PolicyProblem
			if warned != "" {
				a.warn("the last good policy is in force, because " + warned)
			}
		}
		return published, err
	}
}
