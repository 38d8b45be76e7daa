// Package surges hands a surged pod back to its ReplicaSet when the drain that
// surged it has died. It caches nothing: a list by label returns those few pods.
package surges

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nodegate/nodegate/drain"
)

const (
	interval = 10 * time.Second
	// Version 0.1.0 marked a surge only by taking a label away, so finding its pods takes a long list.
	unlabelledInterval = 10 * time.Minute
	passTimeout        = 5 * time.Minute
	pageSize           = 100
)

// Options adjust the controller.
type Options struct {
	// ReportOnly writes the Event and leaves the pod, for an install that may not patch pods.
	ReportOnly bool
}

// Setup adds the controller to mgr. Only the leader runs it.
func Setup(mgr manager.Manager, client kubernetes.Interface, opts Options) error {
	return mgr.Add(&controller{Options: opts, client: client, events: mgr.GetEventRecorder("nodegate")})
}

type controller struct {
	Options
	client kubernetes.Interface
	events events.EventRecorder

	leases         leases
	nextUnlabelled time.Time
}

func (c *controller) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithName("surges"))
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := c.pass(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot look for abandoned surges")
		}
	}, interval)
	return nil
}

func (c *controller) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	// Any version spares etcd a scan of all pods. A pod that is out of date cannot be patched.
	labelled, err := c.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: drain.SurgeLabel, ResourceVersion: "0"})
	if err != nil {
		c.leases = nil // What keeps us from reading may keep a live drain from renewing.
		return fmt.Errorf("listing surged pods: %w", err)
	}
	now := time.Now()
	c.leases = c.leases.observe(labelled.Items, now)
	for i := range labelled.Items {
		c.handle(ctx, &labelled.Items[i], c.leases.expired(labelled.Items[i].UID, now))
	}
	if now.Before(c.nextUnlabelled) {
		return nil
	}
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return c.client.CoreV1().Pods("").List(ctx, opts)
	})
	pages.PageBufferSize = 0
	err = pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: "!pod-template-hash", Limit: pageSize}, func(object runtime.Object) error {
		if pod, ok := object.(*corev1.Pod); ok && pod.Labels[drain.SurgeLabel] == "" {
			lease, _ := drain.SurgeLeaseOf(pod)
			c.handle(ctx, pod, now.Sub(lease.Renewed) > lease.Duration)
		}
		return nil
	})
	c.nextUnlabelled = now.Add(unlabelledInterval)
	return err
}

// handle logs its errors, so that one pod does not hold up the rest.
func (c *controller) handle(ctx context.Context, pod *corev1.Pod, expired bool) {
	if _, surging := drain.SurgeLeaseOf(pod); !surging {
		return
	}
	if err := c.handBack(ctx, pod, expired); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		log.FromContext(ctx).Error(err, "Cannot hand back a surged pod", "pod", types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
	}
}

func (c *controller) handBack(ctx context.Context, pod *corev1.Pod, expired bool) error {
	if !expired {
		// No drain goes on once its node is uncordoned.
		node, err := c.client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
		if err != nil || node.Spec.Unschedulable {
			return err
		}
	}
	outcome := "it runs outside its ReplicaSet until the node is drained again or the pod is deleted"
	if !c.ReportOnly {
		if err := drain.UndoSurge(ctx, c.client, pod); err != nil {
			return err
		}
		outcome = "it was handed back to its ReplicaSet"
	}
	c.events.Eventf(pod, nil, corev1.EventTypeWarning, "SurgeAbandoned", "UndoSurge",
		"The drain of %s stopped in the middle of this pod's surge; %s", pod.Spec.NodeName, outcome)
	return nil
}

// leases times each surge's lease by our own clock, since a laptop's may be far off.
type leases map[types.UID]observedLease

type observedLease struct {
	drain.SurgeLease
	since time.Time // when we first saw this renewal
}

// observe returns the leases of these pods alone.
func (l leases) observe(pods []corev1.Pod, now time.Time) leases {
	after := leases{}
	for i := range pods {
		lease, surging := drain.SurgeLeaseOf(&pods[i])
		if !surging {
			continue
		}
		observed, known := l[pods[i].UID]
		if !known || !observed.Renewed.Equal(lease.Renewed) {
			observed = observedLease{SurgeLease: lease, since: now}
		}
		after[pods[i].UID] = observed
	}
	return after
}

func (l leases) expired(pod types.UID, now time.Time) bool {
	observed, known := l[pod]
	return known && now.Sub(observed.since) > observed.Duration
}
