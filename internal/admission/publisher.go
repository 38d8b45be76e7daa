package admission

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/words"
)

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
