package maintenance

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
)

// republishAfter renews an unchanged state well within gates.MaxAge.
const republishAfter = 10 * time.Second

// publisher writes the published state. Every watcher of ConfigMaps in the
// cluster hears each write, so it makes no more than it must.
type publisher struct {
	keeper *Keeper
	stored *corev1.ConfigMap
	said   statement
	saidAt time.Time
}

// statement is the published state without the dates that move by themselves.
type statement struct {
	data     map[string]string
	snapshot gates.Snapshot
}

func (p *publisher) publish(ctx context.Context) error {
	policy, snapshot, at := p.keeper.policy.Load(), p.keeper.Snapshot(), now()
	data := summarise(policy, snapshot, at)
	data[serviceAccountKey], data[gates.PolicyKey] = p.keeper.opts.ServiceAccount, policy.text
	if policy.problem != nil {
		data[policyProblemKey] = policy.problem.Error()
	}
	next := statement{data: maps.Clone(data), snapshot: undated(*snapshot)}
	if within(republishAfter, p.saidAt, at) && reflect.DeepEqual(next, p.said) {
		return nil
	}
	document, err := json.Marshal(snapshot)
	if err != nil {
		return fmt.Errorf("encoding the snapshot: %w", err)
	}
	data[snapshotKey], data[publishedAtKey] = string(document), at.Format(time.RFC3339)
	stored, err := p.overwrite(ctx, data)
	if err == nil {
		p.stored, p.said, p.saidAt = stored, next, at
	}
	return err
}

func (p *publisher) overwrite(ctx context.Context, data map[string]string) (*corev1.ConfigMap, error) {
	configMaps := p.keeper.configMaps
	if p.stored != nil {
		if stored, err := configMaps.swap(ctx, p.stored, data); !lostRace(err) {
			return stored, err
		}
	}
	current, err := configMaps.get(ctx, StateName)
	if err != nil {
		return nil, err
	}
	return configMaps.swap(ctx, current, data)
}

func undated(snapshot gates.Snapshot) gates.Snapshot {
	snapshot.TakenAt, snapshot.Readings = time.Time{}, maps.Clone(snapshot.Readings)
	for name, reading := range snapshot.Readings {
		reading.At = time.Time{}
		snapshot.Readings[name] = reading
	}
	return snapshot
}

// summarise is the part of the published state that is for people and other
// tools: every gate's state, for the cluster as a whole.
func summarise(policy *livePolicy, snapshot *gates.Snapshot, now time.Time) map[string]string {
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
