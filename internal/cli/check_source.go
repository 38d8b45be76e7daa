package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/admission"
	"github.com/nodegate/nodegate/internal/sleep"
)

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
			if warned = published.PolicyProblem; warned != "" {
				a.warn("the last good policy is in force, because " + warned)
			}
		}
		return published, err
	}
}
