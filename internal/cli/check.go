package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/maintenance"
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
	output     format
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
		ValidArgsFunction: completeInTurn(a.nodeNames),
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
	o.output.addFlag(cmd)
	offerFlagValues(cmd, "operation", "cordon", "job", "lock", "upgrade", "reboot")
	cmd.MarkFlagsMutuallyExclusive("wait", "at")
	return cmd
}

// explainImpersonation helps those who take kubectl's --as for --for-user.
func (a *app) explainImpersonation(err error) error {
	user := *a.kube.Impersonate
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
	c, err := a.newChecker(ctx, o)
	if err != nil {
		return err
	}
	verdict, err := c.decide(ctx)
	if err != nil {
		return err
	}
	verdict = c.await(ctx, verdict)
	if o.output != formatText {
		err = o.output.print(a.out, verdict)
	} else {
		err = printVerdict(a.out, &verdict, o.at.or(time.Now()))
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

// checker asks one question, as often as need be.
type checker struct {
	*checkOptions
	app     *app
	client  kubernetes.Interface
	request gates.Request
	read    stateSource
	// exempt is true of a user whose requests never reach nodegate.
	exempt bool
}

func (a *app) newChecker(ctx context.Context, o *checkOptions) (*checker, error) {
	operation, err := gates.ParseOperation(o.operation)
	if err != nil {
		return nil, fmt.Errorf("--operation: %w", err)
	}
	c := &checker{checkOptions: o, app: a, request: gates.Request{Operation: operation}}
	c.request.OwnRun = operation == gates.OperationUpgrade || operation == gates.OperationReboot
	if c.request.OwnRun && (o.user != "" || o.groups != nil) {
		return nil, fmt.Errorf("operation %s is only that of nodegate's own runs; for a user, ask about cordon, job or lock", operation)
	}
	policy, err := a.policyToCheck(o.policyFile)
	if err != nil {
		return nil, err
	}
	if c.client, err = a.clientset(); err != nil {
		return nil, err
	}
	if c.request.User, c.request.Groups, err = c.identity(ctx); err != nil {
		return nil, err
	}
	c.exempt = policy == nil && !c.request.OwnRun && slices.Contains(a.exemptUsers(ctx, c.client), c.request.User)
	c.read, err = a.stateSource(ctx, c.client, policy)
	return c, err
}

func (c *checker) identity(ctx context.Context) (user string, groups []string, err error) {
	if c.user != "" || c.groups != nil {
		return c.user, append(maintenance.ImpliedGroups(c.user), c.groups...), nil
	}
	return whoAmI(ctx, c.client)
}

func whoAmI(ctx context.Context, client kubernetes.Interface) (user string, groups []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", nil, fmt.Errorf("asking the cluster who you are: %w", err)
	}
	return review.Status.UserInfo.Username, review.Status.UserInfo.Groups, nil
}

func (c *checker) decide(ctx context.Context) (gates.Verdict, error) {
	if c.exempt {
		return gates.Verdict{
			Allowed: true, State: gates.Open, Basis: gates.BasisExempt, Action: gates.Allow,
			Message: c.request.User + " is in the chart's webhook.exemptUsers, so no gate is asked",
		}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	state, err := c.read(ctx)
	if err != nil {
		return gates.Verdict{}, err
	}
	var node *corev1.Node
	if c.node != "" {
		if node, err = c.client.CoreV1().Nodes().Get(ctx, c.node, metav1.GetOptions{}); err != nil {
			return gates.Verdict{}, fmt.Errorf("reading the node: %w", err)
		}
	}
	request := c.request
	request.Node = gates.NodeOf(node)
	if request.OwnRun {
		// The run is one that the caller would start now, and has no name yet.
		request = maintenance.OwnRequest(c.app.namespace(), state.ServiceAccount, maintenance.Claim{Node: node, Operation: request.Operation, Author: request.User})
	}
	now := time.Now()
	return state.Decide(request, node, now, c.at.or(now)), nil
}

// await asks again until the gates open or the wait is over. A failed read is
// no reason to stop: the API server may be what is being upgraded.
func (c *checker) await(ctx context.Context, verdict gates.Verdict) gates.Verdict {
	deadline := time.After(time.Duration(c.wait))
	told := ""
	for verdict.State != gates.Open && c.wait > 0 {
		if verdict.Message != told {
			told = verdict.Message
			fmt.Fprintln(c.app.errOut, "waiting:", printable(told))
		}
		select {
		case <-ctx.Done():
			return verdict
		case <-deadline:
			return verdict
		case <-time.After(checkInterval):
		}
		switch next, err := c.decide(ctx); {
		case err == nil:
			verdict = next
		case ctx.Err() == nil:
			verdict = maintenance.NoVerdict(err.Error())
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
