package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
		claim, err := r.claim(ctx, pod.Namespace, name)
		if err != nil {
			return nil, err
		}
		if claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// detaching names the volumes attached to the node that no staying pod uses.
func (r *reader) detaching(ctx context.Context, node string, plans []plan) ([]string, error) {
	attachments, err := r.attachments(ctx)
	if err != nil {
		return nil, err
	}
	var volumes []string
	for _, attachment := range attachments {
		if name := attachment.Spec.Source.PersistentVolumeName; attachment.Spec.NodeName == node && name != nil {
			volumes = append(volumes, *name)
		}
	}
	for _, p := range plans {
		if p.State != Skipped || len(volumes) == 0 {
			continue
		}
		claims, err := r.claimsOf(ctx, p.pod)
		if err != nil {
			return nil, err
		}
		for _, claim := range claims {
			volumes = slices.DeleteFunc(volumes, func(name string) bool { return name == claim.Spec.VolumeName })
		}
	}
	slices.Sort(volumes)
	return volumes, nil
}
