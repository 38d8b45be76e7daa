package admission

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/gates/slots"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/words"
)

// StateName is the ConfigMap in which the leader publishes what decisions rest on.
const StateName = configmap.StateName

// Its keys. The first three, and gate.NAME, are for other tools.
const (
	stateKey          = "state"
	messageKey        = "message"
	publishedAtKey    = "publishedAt"
	policyProblemKey  = "policyProblem"
	serviceAccountKey = "serviceAccount"
	snapshotKey       = "snapshot.json"
)

// Published is the content of the ConfigMap [StateName].
type Published struct {
	At time.Time
	// Policy is the one in force, and nil if there has never been a good one.
	Policy *gates.Policy
	// PolicyProblem says why the policy's ConfigMap is not the one in force.
	PolicyProblem string
	Snapshot      *gates.Snapshot
	// ServiceAccount, in Namespace, is the one that runs are judged as.
	Namespace, ServiceAccount string
}

// ReadPublished reads what the server in namespace last published.
func ReadPublished(ctx context.Context, client kubernetes.Interface, namespace string) (*Published, error) {
	configMap, err := configmap.Ref{Client: client, Namespace: namespace, Name: StateName}.Get(ctx)
	if err != nil {
		return nil, err
	}
	if !configmap.Exists(configMap) {
		return nil, fmt.Errorf("%w in namespace %s", ErrNotPublished, namespace)
	}
	return decodePublished(configMap)
}

// ErrNotPublished means that no server has ever run in a namespace.
var ErrNotPublished = errors.New("nodegate has published nothing")

func decodePublished(configMap *corev1.ConfigMap) (*Published, error) {
	published := &Published{
		PolicyProblem:  configMap.Data[policyProblemKey],
		Namespace:      configMap.Namespace,
		ServiceAccount: configMap.Data[serviceAccountKey],
		Snapshot:       &gates.Snapshot{},
	}
	var err error
	if published.At, err = time.Parse(time.RFC3339, configMap.Data[publishedAtKey]); err != nil {
		return nil, fmt.Errorf("reading %s in ConfigMap %s: %w", publishedAtKey, StateName, err)
	}
	if configMap.Data[gates.PolicyKey] != "" {
		if published.Policy, err = gates.ParseConfigMap(configMap); err != nil {
			return nil, fmt.Errorf("reading the published policy, perhaps of a newer nodegate: %w", err)
		}
	}
	return published, configmap.DecodeJSON(configMap, snapshotKey, published.Snapshot)
}

// Decide gives the verdict that the server would give at another time, if the
// cluster stayed as it is now.
func (p *Published) Decide(request gates.Request, now, at time.Time) gates.Verdict {
	switch {
	case now.Sub(p.At).Abs() >= gates.MaxAge:
		return gates.Undecided(fmt.Sprintf("nodegate last published its state at %s: it is not running, or a clock is wrong", p.At.Format(time.RFC3339)))
	case p.Policy == nil:
		return gates.Undecided("nodegate has no valid policy: " + p.PolicyProblem)
	}
	snapshot := p.Snapshot.Shifted(at.Sub(now))
	if request.Node != nil {
		snapshot = slots.WithUnseenCordon(snapshot, request.Node.Object, kube.AccountUser(p.Namespace, p.ServiceAccount))
	}
	return gates.Decide(p.Policy, snapshot, request, at)
}

// republishAfter renews an unchanged state well within gates.MaxAge.
const republishAfter = 10 * time.Second

// publisher writes the published state. Every watcher of ConfigMaps in the
// cluster hears each write, so it makes no more than it must.
type publisher struct {
	admitter *Admitter
	stored   *corev1.ConfigMap
	// summary and snapshot are what was written last, at writtenAt.
	summary   map[string]string
	snapshot  *gates.Snapshot
	writtenAt time.Time
}

func (p *publisher) publish(ctx context.Context) error {
	_, snapshot := p.admitter.View(nil)
	policy, at := p.admitter.policy.Load(), time.Now()
	data := summarize(policy, snapshot, at)
	data[serviceAccountKey], data[gates.PolicyKey] = p.admitter.opts.ServiceAccount, policy.text
	if policy.problem != nil {
		data[policyProblemKey] = policy.problem.Error()
	}
	if at.Sub(p.writtenAt) < republishAfter && maps.Equal(data, p.summary) && snapshot.SameFacts(p.snapshot) {
		return nil
	}
	document, err := json.Marshal(snapshot)
	if err != nil {
		return fmt.Errorf("encoding the snapshot: %w", err)
	}
	next := &corev1.ConfigMap{Data: labels.Merge(data, labels.Set{publishedAtKey: words.Time(at)})}
	configmap.Set(next, snapshotKey, document)
	stored, err := p.overwrite(ctx, next)
	if err == nil {
		p.stored, p.summary, p.snapshot, p.writtenAt = stored, data, snapshot, at
	}
	return err
}

func (p *publisher) overwrite(ctx context.Context, next *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	state := p.admitter.configMap(StateName)
	if p.stored != nil {
		next.ObjectMeta = p.stored.ObjectMeta
		if stored, err := state.Write(ctx, next); !configmap.LostRace(err) {
			return stored, err
		}
	}
	current, err := state.Get(ctx)
	if err != nil {
		return nil, err
	}
	next.ObjectMeta = current.ObjectMeta
	return state.Write(ctx, next)
}

// summarize is the part of the published state that is for people and other
// tools: every gate's state, for the cluster as a whole.
func summarize(policy *livePolicy, snapshot *gates.Snapshot, now time.Time) map[string]string {
	if policy.parsed == nil {
		return map[string]string{stateKey: string(gates.Unknown), messageKey: "there is no valid policy"}
	}
	data := map[string]string{}
	state := gates.Open
	var holding []string
	for _, result := range gates.Survey(policy.parsed, snapshot, nil, now) {
		data["gate."+result.Name] = string(result.State)
		if result.State == gates.Open {
			continue
		}
		holding = append(holding, fmt.Sprintf("%s is %s: %s", result.Name, result.State, result.Evidence))
		if state != gates.Closed {
			state = result.State
		}
	}
	data[stateKey], data[messageKey] = string(state), cmp.Or(strings.Join(holding, ". "), "all gates are open")
	return data
}

// Check asks, from outside the server, what it would answer. It changes nothing.
type Check struct {
	Client    kubernetes.Interface
	Namespace string
	// Read returns what to decide by: [ReadPublished], or the same from a policy of the caller's.
	Read func(context.Context) (*Published, error)
	// Request lacks its Node. For an upgrade or a reboot, its user is the author of a run that has yet to be created.
	Request gates.Request
	// Node is empty for the cluster as a whole.
	Node string
	// Exempt is true of a user whose requests never reach nodegate; see [IsExempt].
	Exempt bool
}

// Decide gives the verdict as of now, or of another time if at is not nil.
func (c *Check) Decide(ctx context.Context, at *time.Time) (gates.Verdict, error) {
	if c.Exempt {
		return gates.Verdict{
			Allowed: true, State: gates.Open, Basis: gates.BasisExempt, Action: gates.Allow,
			Message: c.Request.User + " is in the chart's webhook.exemptUsers, so no gate is asked",
		}, nil
	}
	state, err := c.Read(ctx)
	if err != nil {
		return gates.Verdict{}, err
	}
	var node *corev1.Node
	if c.Node != "" {
		if node, err = c.Client.CoreV1().Nodes().Get(ctx, c.Node, metav1.GetOptions{}); err != nil {
			return gates.Verdict{}, fmt.Errorf("reading the node: %w", err)
		}
	}
	request := c.Request
	if request.Node = gates.NodeOf(node); request.Operation.IsRun() {
		request = slots.RunRequest(request.Operation, "", node, c.Namespace, state.ServiceAccount)
		request.Author = c.Request.User
	} else if request.Operation == gates.OperationTake {
		request = slots.TakeRequest("", request.Node, request.User, request.Groups)
	}
	now := time.Now()
	return state.Decide(request, now, ptr.Deref(at, now)), nil
}

// IsExempt reads the chart's note on the policy. Whoever cannot is judged by the gates, which is the safe error.
func IsExempt(ctx context.Context, client kubernetes.Interface, namespace, user string) bool {
	var users []string
	policy, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, PolicyName, metav1.GetOptions{})
	return err == nil && json.Unmarshal([]byte(policy.Annotations["nodegate.dev/exempt-users"]), &users) == nil && slices.Contains(users, user)
}
