package drain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodegate/nodegate/internal/kube"
)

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
