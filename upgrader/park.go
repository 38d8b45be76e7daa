package upgrader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodegate/nodegate/api/v1alpha1"
)

// park holds the listed workloads at zero replicas before work on a control-plane node.
func (t *task) park(ctx context.Context) (outcome, error) {
	if t.state.Role == v1alpha1.RoleWorker || mustLeave(t.run, t.state) {
		return done, nil
	}
	var stopping []string
	for _, workload := range t.run.Spec.ScaleDownDuring {
		scale, err := t.readParkable(ctx, workload)
		if apierrors.IsNotFound(err) {
			continue
		}
		if errors.Is(err, errOwnWorkload) {
			return failed(v1alpha1.ReasonStepFailed, "scaleDownDuring: %v", err), nil
		}
		if err == nil && scale.Spec.Replicas > 0 {
			err = t.scaleDown(ctx, workload, scale)
		}
		if err != nil {
			return outcome{}, err
		}
		if scale.Status.Replicas > 0 {
			stopping = append(stopping, workload.Namespace+"/"+workload.Name)
		}
	}
	if len(stopping) > 0 {
		return bound(busy("scaling down %s", some(stopping)).within(quickPoll/2), t.at.Since.Time, verifyTimeout(&t.run.Spec)), nil
	}
	return done, nil
}

func (t *task) scaleDown(ctx context.Context, workload v1alpha1.Workload, scale *autoscalingv1.Scale) error {
	status := &t.run.Status
	if !slices.ContainsFunc(status.Parked, func(parked v1alpha1.ParkedWorkload) bool { return parked.Workload == workload }) {
		status.Parked = append(status.Parked, v1alpha1.ParkedWorkload{Workload: workload, Replicas: scale.Spec.Replicas})
	}
	// The way back is stored first.
	saying := busy("scaling down %s/%s", workload.Namespace, workload.Name)
	saying.reason, saying.node = v1alpha1.ReasonUpgrading, t.node.Name
	if err := t.save(ctx, saying); err != nil {
		return err
	}
	return t.writeScale(ctx, workload, scale, 0)
}

// unpark leaves a workload that someone else has scaled up as it is.
// One that cannot be scaled does not keep the others down.
func (t *task) unpark(ctx context.Context) (outcome, error) {
	var errs []error
	t.run.Status.Parked = slices.DeleteFunc(t.run.Status.Parked, func(parked v1alpha1.ParkedWorkload) bool {
		scale, err := t.readScale(ctx, parked.Workload)
		if err == nil && scale.Spec.Replicas == 0 {
			err = t.writeScale(ctx, parked.Workload, scale, parked.Replicas)
		}
		err = client.IgnoreNotFound(err)
		errs = append(errs, err)
		return err == nil
	})
	return done, errors.Join(errs...)
}

// The chart puts this label on our replicas.
const nameLabel, ownName = "app.kubernetes.io/name", "nodegate"

var errOwnWorkload = apierrors.NewBadRequest("that is nodegate's own Deployment, and nothing would scale it back up")

func (p *pass) readParkable(ctx context.Context, workload v1alpha1.Workload) (*autoscalingv1.Scale, error) {
	scale, err := p.readScale(ctx, workload)
	if err != nil {
		return nil, err
	}
	if selector, err := labels.Parse(scale.Status.Selector); err == nil && workload.Namespace == p.namespace {
		if name, _ := selector.RequiresExactMatch(nameLabel); name == ownName {
			return nil, fmt.Errorf("%s/%s: %w", workload.Namespace, workload.Name, errOwnWorkload)
		}
	}
	return scale, nil
}

func (p *pass) readScale(ctx context.Context, workload v1alpha1.Workload) (*autoscalingv1.Scale, error) {
	scale := &autoscalingv1.Scale{}
	if err := p.live.SubResource("scale").Get(ctx, objectOf(workload), scale); err != nil {
		return nil, fmt.Errorf("reading the replicas of %s/%s: %w", workload.Namespace, workload.Name, err)
	}
	return scale, nil
}

func (p *pass) writeScale(ctx context.Context, workload v1alpha1.Workload, scale *autoscalingv1.Scale, replicas int32) error {
	scale.Spec.Replicas = replicas
	if err := p.live.SubResource("scale").Update(ctx, objectOf(workload), client.WithSubResourceBody(scale)); err != nil {
		return fmt.Errorf("scaling %s/%s to %d: %w", workload.Namespace, workload.Name, replicas, err)
	}
	return nil
}

func objectOf(workload v1alpha1.Workload) client.Object {
	name := metav1.ObjectMeta{Namespace: workload.Namespace, Name: workload.Name}
	if workload.Kind == "StatefulSet" {
		return &appsv1.StatefulSet{ObjectMeta: name}
	}
	return &appsv1.Deployment{ObjectMeta: name}
}
