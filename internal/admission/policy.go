package admission

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/configmap"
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

// restorePolicy starts from the published policy, which is the last good one,
// in case the policy's own ConfigMap went bad before a restart.
func (a *Admitter) restorePolicy(ctx context.Context) error {
	published, err := a.configMap(StateName).Get(ctx)
	if err != nil {
		return err
	}
	if policy, err := gates.ParseConfigMap(published); err == nil {
		a.policy.Store(&livePolicy{parsed: policy, text: published.Data[gates.PolicyKey], problem: errNoPolicy})
		a.Collector.SetPolicy(policy)
	}
	return nil
}

func (a *Admitter) observePolicy(configMap *corev1.ConfigMap) {
	next := *a.policy.Load()
	policy, problem := gates.ParseConfigMap(configMap)
	if !configmap.Exists(configMap) {
		problem = errNoPolicy
	}
	if next.problem = problem; problem == nil {
		next.parsed, next.text = policy, configMap.Data[gates.PolicyKey]
		a.Collector.SetPolicy(policy)
	} else {
		a.reporter.policyInvalid(problem)
	}
	a.policy.Store(&next)
	a.signal()
}
