package recovery

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/internal/kube"
	"github.com/nodegate/nodegate/internal/noderecord"
	"github.com/nodegate/nodegate/internal/words"
)

// countWorkloads reads the cluster as it was at a version, so that even the quickest drain cannot come first.
// With no version, or one that the API server has forgotten, it reads the cluster as it is.
func (t *Tracker) countWorkloads(ctx context.Context, s *scene, node *corev1.Node, version string) (noderecord.Taken, error) {
	taken, err := t.countAt(ctx, s, node, version)
	if version != "" && (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)) {
		return t.countAt(ctx, s, node, "")
	}
	return taken, err
}

func (t *Tracker) countAt(ctx context.Context, s *scene, node *corev1.Node, version string) (noderecord.Taken, error) {
	byOwner, namespaces := map[noderecord.Owner]*noderecord.Workload{}, sets.New[string]()
	version, err := t.eachPod(ctx, "", onNode(node.Name), version, func(pod *corev1.Pod) {
		owner, counts := ownerOf(pod)
		if !counts || s.ignores(pod.Namespace) {
			return
		}
		byOwner[owner] = cmp.Or(byOwner[owner], &noderecord.Workload{Owner: owner})
		if isDaemonSet(owner) {
			addPod(byOwner[owner], pod)
		} else {
			namespaces.Insert(pod.Namespace)
		}
	})
	if err != nil {
		return noderecord.Taken{}, err
	}
	for namespace := range namespaces {
		_, err := t.eachPod(ctx, namespace, metav1.ListOptions{}, version, func(pod *corev1.Pod) {
			if owner, counts := ownerOf(pod); counts && !isDaemonSet(owner) && byOwner[owner] != nil {
				addPod(byOwner[owner], pod)
			}
		})
		if err != nil {
			return noderecord.Taken{}, err
		}
	}
	taken := noderecord.Taken{Version: version}
	for _, workload := range byOwner {
		if workload.Had > 0 {
			taken.Workloads = append(taken.Workloads, *workload)
		}
		if isDaemonSet(workload.Owner) {
			taken.Boot, taken.Labels = noderecord.BootOf(node), node.Labels
		}
	}
	slices.SortFunc(taken.Workloads, func(a, b noderecord.Workload) int { return cmp.Compare(a.String(), b.String()) })
	return taken, nil
}

func onNode(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", name).String()}
}

// eachPod lists by pages, at a version if one is given. It returns the version that it read.
func (t *Tracker) eachPod(ctx context.Context, namespace string, options metav1.ListOptions, version string, visit func(*corev1.Pod)) (string, error) {
	if options.Limit = 500; version != "" {
		options.ResourceVersion, options.ResourceVersionMatch = version, metav1.ResourceVersionMatchExact
	}
	for {
		page, err := t.client.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return "", fmt.Errorf("listing pods: %w", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		options.Continue, options.ResourceVersion, options.ResourceVersionMatch = page.Continue, "", ""
	}
}

// reading is what a workload wants and has.
type reading struct {
	wants int
	pods  []*corev1.Pod
	// guessed says why wants may be too few, or is empty.
	guessed string
	// lostLabels are all that keeps a DaemonSet off the node.
	lostLabels []string
}

// sight counts the pods itself, since a workload's status stays as it was while the controller manager is down.
func (t *Tracker) sight(ctx context.Context, s *scene, node *corev1.Node, taken *noderecord.Taken, workload *noderecord.Workload) (seen sighting) {
	var r reading
	var err error
	if isDaemonSet(workload.Owner) {
		r, err = t.readDaemonSet(ctx, node, taken, workload.Owner)
	} else {
		r, err = t.readScalable(ctx, workload.Owner)
	}
	if apierrors.IsNotFound(err) {
		return sighting{}
	} else if err != nil {
		return sighting{fault: words.Line(fmt.Sprintf("%s cannot be read: %v", workload, err), maxFault)}
	}
	if len(r.lostLabels) > 0 {
		const text = "%s needs a label that went with the restart: %s. If that is meant: nodegate override %s --for 5m --reason \"<why>\""
		return sighting{fault: words.Line(fmt.Sprintf(text, workload, words.Sorted(r.lostLabels), node.Name), maxFault)}
	}
	fault, witness := shortfall(workload, node.Name, r.wants, r.pods)
	if witness != nil {
		fault, seen.failsOn = fault+" ("+witness.Name+": "+t.whyUnready(ctx, s, witness)+")", witness.Spec.NodeName
	}
	if r.guessed != "" && r.wants < workload.Had {
		seen.doubt = words.Line(fmt.Sprintf("%s is left out with %d of %d pods, as %s", workload, r.wants, workload.Had, r.guessed), maxFault)
	}
	seen.fault = words.Line(fault, maxFault)
	return seen
}

func (t *Tracker) readDaemonSet(ctx context.Context, node *corev1.Node, taken *noderecord.Taken, owner noderecord.Owner) (r reading, err error) {
	set, err := t.client.AppsV1().DaemonSets(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if isDeleted := node.ResourceVersion == ""; err != nil || isDeleted {
		return r, err
	}
	r.pods, err = t.podsOf(ctx, owner, onNode(node.Name))
	if kube.DaemonWants(set, node, len(r.pods) > 0) {
		r.wants = 1
	} else {
		r.guessed, r.lostLabels = "it no longer selects the node", neededLabels(set, node, lostLabels(taken, node))
	}
	return r, err
}

func (t *Tracker) readScalable(ctx context.Context, owner noderecord.Owner) (r reading, err error) {
	scale, err := t.scaleOf(ctx, owner)
	if err != nil {
		return r, err
	}
	if isBuiltIn(owner) {
		r.pods, err = t.podsOf(ctx, owner, metav1.ListOptions{LabelSelector: scale.Status.Selector})
		return reading{wants: int(scale.Spec.Replicas), pods: r.pods}, err
	}
	if scale.Name == "" {
		r.guessed = "it has no scale to tell how many it wants"
	}
	// A custom controller's scale may cover only some of its pods.
	r.pods, err = t.podsOf(ctx, owner, metav1.ListOptions{})
	r.wants = max(int(scale.Spec.Replicas), len(r.pods))
	return r, err
}

// scaleOf is zero for a kind that has no scale subresource.
func (t *Tracker) scaleOf(ctx context.Context, owner noderecord.Owner) (scale autoscalingv1.Scale, err error) {
	api, resource := t.client.CoreV1().RESTClient(), strings.ToLower(owner.Kind)+"s"
	root := path.Join("/apis", owner.APIVersion)
	if owner.APIVersion == corev1.SchemeGroupVersion.String() {
		root = "/api/v1"
	}
	if !isBuiltIn(owner) {
		var served metav1.APIResourceList
		err := api.Get().AbsPath(root).Do(ctx).Into(&served)
		if resource = scalableResource(served.APIResources, owner.Kind); resource == "" {
			return scale, ignoreNotFound(err)
		}
	}
	err = api.Get().AbsPath(root).Namespace(owner.Namespace).Resource(resource).Name(owner.Name).SubResource("scale").Do(ctx).Into(&scale)
	if !isBuiltIn(owner) && apierrors.IsInternalError(err) {
		// That is the answer for a custom resource that leaves its replicas unset.
		return autoscalingv1.Scale{}, nil
	}
	return scale, err
}

func scalableResource(served []metav1.APIResource, kind string) string {
	for _, resource := range served {
		isItsScale := func(other metav1.APIResource) bool { return other.Name == resource.Name+"/scale" }
		if resource.Kind == kind && resource.Namespaced && slices.ContainsFunc(served, isItsScale) {
			return resource.Name
		}
	}
	return ""
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (t *Tracker) podsOf(ctx context.Context, owner noderecord.Owner, options metav1.ListOptions) (pods []*corev1.Pod, err error) {
	_, err = t.eachPod(ctx, owner.Namespace, options, "", func(pod *corev1.Pod) {
		if its, counts := ownerOf(pod); counts && its.Is(owner) {
			pods = append(pods, summaryOf(pod))
		}
	})
	return pods, err
}
