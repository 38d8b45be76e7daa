package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	for _, volume := range pod.Spec.Volumes {
		var name string
		switch {
		case volume.PersistentVolumeClaim != nil:
			name = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			name = pod.Name + "-" + volume.Name
		default:
			continue
		}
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
		if _, known := r.affinities[name]; !known {
			required, err := r.volumeAffinity(ctx, name)
			if err != nil {
				return nil, fmt.Errorf("reading persistentvolumes: %w", err)
			}
			r.affinities[name] = required
		}
		if required := r.affinities[name]; required != nil {
			affinities = append(affinities, required)
		}
	}
	return affinities, nil
}

// ownedByPod recognises an ephemeral volume, which a replacement gets anew.
func ownedByPod(claim *corev1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner != nil && owner.Kind == "Pod"
}

func (r *reader) volumeAffinity(ctx context.Context, name string) (*corev1.NodeSelector, error) {
	ctx, cancel := forRead(ctx)
	defer cancel()
	volume, err := r.client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err): // Roles written for 0.1.0 lack the right.
		return nil, nil
	case err != nil || volume.Spec.NodeAffinity == nil:
		return nil, err
	}
	return volume.Spec.NodeAffinity.Required, nil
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
