package maintenance

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
)

// PolicyName is the ConfigMap that holds the policy.
const PolicyName = "nodegate-policy"

var errNoPolicy = errors.New("ConfigMap " + PolicyName + " does not exist")

// livePolicy is the last good policy, and what is wrong with the current one.
type livePolicy struct {
	parsed  *gates.Policy
	text    string
	problem error
}

// ParsePolicy reads the policy in a ConfigMap.
func ParsePolicy(configMap *corev1.ConfigMap) (*gates.Policy, error) {
	text, present := configMap.Data[gates.PolicyKey]
	if !present {
		return nil, fmt.Errorf("found no key %s in ConfigMap %s", gates.PolicyKey, configMap.Name)
	}
	policy, err := gates.Parse([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s is invalid: %w", gates.PolicyKey, err)
	}
	return policy, nil
}

// restorePolicy starts from the published policy, which is the last good one,
// in case the policy's own ConfigMap went bad before a restart.
func (k *Keeper) restorePolicy(ctx context.Context) error {
	published, err := k.configMaps.get(ctx, StateName)
	if err != nil {
		return err
	}
	if policy, err := ParsePolicy(published); err == nil {
		k.policy.Store(&livePolicy{parsed: policy, text: published.Data[gates.PolicyKey], problem: errNoPolicy})
		k.collector.SetPolicy(policy)
	}
	return nil
}

func (k *Keeper) sawPolicy(configMap *corev1.ConfigMap) {
	next := *k.policy.Load()
	policy, problem := ParsePolicy(configMap)
	if configMap.ResourceVersion == "" {
		problem = errNoPolicy
	}
	if next.problem = problem; problem == nil {
		next.parsed, next.text = policy, configMap.Data[gates.PolicyKey]
		k.collector.SetPolicy(policy)
	} else {
		k.reporter.policyInvalid(problem)
	}
	k.policy.Store(&next)
	k.signal()
}
