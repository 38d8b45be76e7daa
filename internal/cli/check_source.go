package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/maintenance"
)

// stateSource returns what a check decides on.
type stateSource func(context.Context) (*maintenance.Published, error)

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

func (a *app) stateSource(ctx context.Context, client kubernetes.Interface, policy *gates.Policy) (stateSource, error) {
	if policy == nil {
		return a.publishedState(client), nil
	}
	collector := gates.NewCollector(client, policy, gates.Options{Namespace: a.namespace()})
	go collector.Run(ctx)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-collector.Synced():
	case <-time.After(requestTimeout): // A source that has not answered reads as unknown.
	}
	return func(context.Context) (*maintenance.Published, error) {
		return &maintenance.Published{At: time.Now(), Policy: policy, Snapshot: collector.Snapshot(), Namespace: a.namespace(), ServiceAccount: defaultRelease}, nil
	}, nil
}

func (a *app) publishedState(client kubernetes.Interface) stateSource {
	warned := ""
	return func(ctx context.Context) (*maintenance.Published, error) {
		published, err := maintenance.ReadPublished(ctx, client, a.namespace())
		if errors.Is(err, maintenance.ErrNotPublished) {
			return nil, fmt.Errorf("%w; pass the --namespace that it is installed in, or --policy FILE to check without it", err)
		}
		if err == nil && published.Policy != nil && published.PolicyProblem != warned {
			if warned = published.PolicyProblem; warned != "" {
				fmt.Fprintln(a.errOut, "warning: the last good policy is in force, because", printable(warned))
			}
		}
		return published, err
	}
}

// exemptUsers reads the chart's note on the policy. Whoever cannot is judged by the gates, which is the safe error.
func (a *app) exemptUsers(ctx context.Context, client kubernetes.Interface) (users []string) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	policy, err := client.CoreV1().ConfigMaps(a.namespace()).Get(ctx, maintenance.PolicyName, metav1.GetOptions{})
	if err != nil || json.Unmarshal([]byte(policy.Annotations["nodegate.dev/exempt-users"]), &users) != nil {
		return nil
	}
	return users
}
