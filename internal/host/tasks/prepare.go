package tasks

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/version"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/packages"
	"github.com/nodegate/nodegate/internal/host/rehearsal"
	"github.com/nodegate/nodegate/internal/host/staticpod"
	"github.com/nodegate/nodegate/internal/host/system"
)

// prepare does all of an upgrade that needs the network, while the node is still in service.
func prepare(ctx context.Context, machine system.Machine, spec host.Rehearsal) error {
	spec.Upgrade = withConfig(machine, spec.Upgrade)
	manager, download, err := fetchPackages(ctx, machine, spec.Upgrade)
	if err != nil {
		return err
	}
	if err := manager.Check(ctx); err != nil {
		return err
	}
	r := rehearsal.New(machine, spec)
	if r.SetUp(ctx) {
		r.Try(ctx, download)
	}
	var problems []error
	for _, finding := range r.Findings() {
		machine.Logf("%s: %s", finding.Check, finding.Message)
		if finding.Blocks {
			problems = append(problems, errors.New(finding.Message))
		}
	}
	if err := errors.Join(append(problems, context.Cause(ctx))...); err != nil {
		return err
	}
	err = pullImages(ctx, machine, r.RuntimeEndpoint(), r.Images())
	if err != nil && spec.Upgrade.Flags().IgnoresCheck("ImagePull") {
		machine.Logf("going on, as kubeadm is told to: %v", err)
		return nil
	}
	return err
}

// fetchPackages refuses an upgrade that cannot work, with nothing changed.
func fetchPackages(ctx context.Context, machine system.Machine, spec host.Upgrade) (*packages.Manager, *packages.Download, error) {
	target, err := version.ParseGeneric(spec.Version)
	if err != nil {
		return nil, nil, err
	}
	manager, err := packages.Detect(ctx, machine)
	if err != nil {
		return nil, nil, err
	}
	if kubelet := manager.Installed(ctx, packages.Kubelet); kubelet != nil && kubelet.GreaterThan(target) {
		return nil, nil, fmt.Errorf("refusing to downgrade the kubelet from v%s to %s", kubelet, spec.Version)
	}
	if err := staticpod.RefuseStrays(machine); err != nil {
		return nil, nil, err
	}
	download, err := manager.Fetch(ctx, target)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; mend the node's repositories, or its way to them", err)
	}
	return manager, download, nil
}

// pullImages asks the runtime as kubeadm does: with no credentials but its own, and only for what it lacks.
// "kubeadm config images pull" would not do, as it fails for an image that was preloaded.
func pullImages(ctx context.Context, machine system.Machine, endpoint string, images []string) error {
	connection, err := grpc.NewClient("unix://"+machine.Path(strings.TrimPrefix(endpoint, "unix://")), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer connection.Close()
	runtime := cri.NewImageServiceClient(connection)
	for _, name := range images {
		image := &cri.ImageSpec{Image: name}
		present, err := runtime.ImageStatus(ctx, &cri.ImageStatusRequest{Image: image})
		if err == nil && present.GetImage() == nil {
			machine.Logf("pulling %s", name)
			_, err = runtime.PullImage(ctx, &cri.PullImageRequest{Image: image})
		}
		if err != nil {
			return fmt.Errorf("cannot pull %s; mend the node's way to its registry, or load the image on the node: %s", name, status.Convert(err).Message())
		}
	}
	return nil
}
