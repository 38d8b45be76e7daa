package steps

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
	"github.com/nodegate/nodegate/internal/runstate"
	"github.com/nodegate/nodegate/internal/words"
	"github.com/nodegate/nodegate/upgrader/internal/machine"
)

// scaleDown holds the listed workloads at zero replicas before work on a control-plane node.
func scaleDown(ctx context.Context, s *scope) (machine.Outcome, error) {
	if s.record.Role == v1alpha1.RoleWorker || runstate.MustLeave(s.view.Run, s.record) {
		return machine.Done, nil
	}
	var stopping []string
	for _, workload := range s.spec.ScaleDownDuring {
		scale, err := readScalable(ctx, s, workload)
		if apierrors.IsNotFound(err) {
			continue
		}
		if errors.Is(err, errOwnWorkload) {
			return machine.Failed(v1alpha1.ReasonStepFailed, "scaleDownDuring: %v", err), nil
		}
		isStored := slices.ContainsFunc(s.view.Run.Status.Parked, func(parked v1alpha1.ParkedWorkload) bool { return parked.Workload == workload })
		switch {
		case err != nil || scale.Spec.Replicas == 0:
		case isStored:
			err = writeScale(ctx, s, workload, scale, 0)
		default:
			// The way back is stored first.
			s.report.ToScaleDown = append(s.report.ToScaleDown, v1alpha1.ParkedWorkload{Workload: workload, Replicas: scale.Spec.Replicas})
		}
		if err != nil {
			return machine.Outcome{}, err
		}
		if scale.Status.Replicas > 0 || scale.Spec.Replicas > 0 {
			stopping = append(stopping, workload.Namespace+"/"+workload.Name)
		}
	}
	if len(stopping) > 0 {
		return machine.Busy("scaling down %s", words.Sorted(stopping)).Within(machine.QuickPoll/2).Limited(runstate.VerifyTimeout(s.spec), s.at.Since.Time, s.now()), nil
	}
	return machine.Done, nil
}

// scaleUp leaves a workload that someone else has scaled up as it is.
// One that cannot be scaled does not keep the others down.
func scaleUp(ctx context.Context, s *scope) (machine.Outcome, error) {
	var errs []error
	for _, parked := range s.view.Run.Status.Parked {
		scale, err := readScale(ctx, s, parked.Workload)
		if err == nil && scale.Spec.Replicas == 0 {
			err = writeScale(ctx, s, parked.Workload, scale, parked.Replicas)
		}
		if client.IgnoreNotFound(err) == nil {
			s.report.ScaledUp = append(s.report.ScaledUp, parked.Workload)
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return machine.Done, errors.Join(errs...)
}

// The chart puts this label on our replicas.
const nameLabel, ownName = "app.kubernetes.io/name", "nodegate"

var errOwnWorkload = apierrors.NewBadRequest("that is nodegate's own Deployment, and nothing would scale it back up")

func readScalable(ctx context.Context, s *scope, workload v1alpha1.Workload) (*autoscalingv1.Scale, error) {
	scale, err := readScale(ctx, s, workload)
	if err != nil {
		return nil, err
	}
	if selector, err := labels.Parse(scale.Status.Selector); err == nil && workload.Namespace == s.view.Namespace {
		if name, _ := selector.RequiresExactMatch(nameLabel); name == ownName {
			return nil, fmt.Errorf("%s/%s: %w", workload.Namespace, workload.Name, errOwnWorkload)
		}
	}
	return scale, nil
}

func readScale(ctx context.Context, s *scope, workload v1alpha1.Workload) (*autoscalingv1.Scale, error) {
	scale := &autoscalingv1.Scale{}
	if err := s.env.Client.SubResource("scale").Get(ctx, objectOf(workload), scale); err != nil {
		return nil, fmt.Errorf("reading the replicas of %s/%s: %w", workload.Namespace, workload.Name, err)
	}
	return scale, nil
}

func writeScale(ctx context.Context, s *scope, workload v1alpha1.Workload, scale *autoscalingv1.Scale, replicas int32) error {
	scale.Spec.Replicas = replicas
	if err := s.env.Client.SubResource("scale").Update(ctx, objectOf(workload), client.WithSubResourceBody(scale)); err != nil {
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
