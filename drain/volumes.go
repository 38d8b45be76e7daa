package drain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/drain/internal/placement"
	"github.com/nodegate/nodegate/internal/kube"
)

// tyingVolume names a volume that a replacement on another node could not use
// while the pod still runs. A kind that is not known to be safe counts as one.
func tyingVolume(pod *corev1.Pod, claims []*corev1.PersistentVolumeClaim) string {
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.ConfigMap != nil, v.Secret != nil, v.Projected != nil, v.DownwardAPI != nil, v.EmptyDir != nil,
			v.Ephemeral != nil, v.Image != nil, v.CSI != nil, v.NFS != nil:
		case v.HostPath != nil && !writesTo(pod, v.Name):
		case v.PersistentVolumeClaim != nil && isShared(claims, v.PersistentVolumeClaim.ClaimName):
		default:
			return v.Name
		}
	}
	return ""
}

func writesTo(pod *corev1.Pod, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly })
	})
}

func isShared(claims []*corev1.PersistentVolumeClaim, name string) bool {
	return slices.ContainsFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
		modes := claim.Spec.AccessModes
		return claim.Name == name && (slices.Contains(modes, corev1.ReadWriteMany) ||
			slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}))
	})
}

func (r *reader) claimsOf(ctx context.Context, pod *corev1.Pod) ([]*corev1.PersistentVolumeClaim, error) {
	var claims []*corev1.PersistentVolumeClaim
	for _, name := range placement.ClaimNames(pod) {
		claim, err := named(ctx, r, r.client.CoreV1().PersistentVolumeClaims(pod.Namespace), "persistentvolumeclaims", pod.Namespace, name)
		if err != nil {
			return nil, err
		}
		if claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// volumeAffinities returns the nodes to which each of the pod's volumes is confined.
func (r *reader) volumeAffinities(ctx context.Context, pod *corev1.Pod) ([]*corev1.NodeSelector, error) {
	claims, err := r.claimsOf(ctx, pod)
	if err != nil {
		return nil, err
	}
	var affinities []*corev1.NodeSelector
	for _, claim := range claims {
		name := claim.Spec.VolumeName
		if name == "" || ownedByPod(claim) {
			continue
		}
		// Roles written for 0.1.0 lack the right to read it.
		volume, err := getOnce(ctx, r, r.client.CoreV1().PersistentVolumes().Get, "persistentvolumes", "", name)
		if err != nil && !kube.IsUnauthorized(err) {
			return nil, err
		}
		if volume != nil && volume.Spec.NodeAffinity != nil && volume.Spec.NodeAffinity.Required != nil {
			affinities = append(affinities, volume.Spec.NodeAffinity.Required)
		}
	}
	return affinities, nil
}

// ownedByPod recognises an ephemeral volume, which a replacement gets anew.
func ownedByPod(claim *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner != nil && owner.Kind == "Pod"
}

// volumesOf names the PersistentVolumes that are bound to the pod's claims.
func (r *reader) volumesOf(ctx context.Context, pod *corev1.Pod) (volumes []string, err error) {
	claims, err := r.claimsOf(ctx, pod)
	for _, claim := range claims {
		if claim.Spec.VolumeName != "" {
			volumes = append(volumes, claim.Spec.VolumeName)
		}
	}
	return volumes, err
}

// awaitedAnnotation on a Node lists the PersistentVolumes that have to detach, until its drain ends.
const awaitedAnnotation = "nodegate.dev/awaited-volumes"

func awaitedVolumes(node *corev1.Node) sets.Set[string] {
	return sets.New(strings.Fields(node.Annotations[awaitedAnnotation])...)
}

// noteVolumes writes before the pods are asked to go, since afterwards nothing tells which volumes were theirs.
func (d *drainer) noteVolumes(ctx context.Context, node *corev1.Node, plans []*plan) error {
	var volumes []string
	for _, p := range plans {
		if !d.opts.WaitForVolumes || kube.PodFinished(p.pod) {
			continue
		}
		used, err := d.read.volumesOf(ctx, p.pod)
		if err != nil {
			return err
		}
		volumes = append(volumes, used...)
	}
	if awaitedVolumes(node).HasAll(volumes...) {
		return nil
	}
	err := patchNode(ctx, d.client, d.node, notesManager, func(live *corev1.Node) *patch {
		return annotate(live, awaitedAnnotation, new(strings.Join(sets.List(awaitedVolumes(live).Insert(volumes...)), " ")))
	})
	if err != nil {
		return fmt.Errorf("noting the volumes that have to leave %s: %w", d.node, err)
	}
	return nil
}

// detaching names the noted volumes that are still attached to the node, and that no staying pod uses.
func (d *drainer) detaching(ctx context.Context, plans []plan) ([]string, error) {
	// A watch may not show our own note yet.
	node, err := liveReader(d.client).node(ctx, d.node)
	if err != nil || awaitedVolumes(node).Len() == 0 {
		return nil, err
	}
	attachments, err := list[storagev1.VolumeAttachment](ctx, d.read, d.client.StorageV1().VolumeAttachments(), query{resource: "volumeattachments"})
	if err != nil {
		return nil, err
	}
	var volumes []string
	awaited := awaitedVolumes(node)
	for _, attachment := range attachments {
		if name := attachment.Spec.Source.PersistentVolumeName; attachment.Spec.NodeName == d.node && name != nil && awaited.Has(*name) {
			volumes = append(volumes, *name)
		}
	}
	for _, p := range plans {
		if p.State != Skipped || len(volumes) == 0 {
			continue
		}
		used, err := d.read.volumesOf(ctx, p.pod)
		if err != nil {
			return nil, err
		}
		volumes = slices.DeleteFunc(volumes, func(name string) bool { return slices.Contains(used, name) })
	}
	slices.Sort(volumes)
	return volumes, nil
}
