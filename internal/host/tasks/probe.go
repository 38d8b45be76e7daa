package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/packages"
	"github.com/nodegate/nodegate/internal/host/system"
)

const (
	defaultSentinel = "/var/run/reboot-required"
	mebibyte        = 1 << 20
)

func probe(ctx context.Context, machine system.Machine, spec host.Probe) (*host.Facts, error) {
	var facts host.Facts
	var err error
	if facts.RebootRequired, err = rebootRequired(ctx, machine, spec); err != nil {
		return nil, fmt.Errorf("checking whether a reboot is required: %w", err)
	}
	machine.Logf("reboot required: %t", facts.RebootRequired)
	if facts.EtcdMembers, err = etcdMembers(ctx, machine); err != nil {
		return nil, err
	}
	if spec.SentinelOnly {
		return &facts, nil
	}

	facts.Kubeadm = machine.Has("kubeadm") && machine.Exists("/var/lib/kubelet/kubeadm-flags.env")
	facts.ControlPlane = machine.Exists(manifestPath(apiServer))
	facts.CgroupV1 = !machine.Exists("/sys/fs/cgroup/cgroup.controllers")
	facts.CgroupV1Allowed = facts.CgroupV1 && kubeletAllowsCgroupV1(machine)
	err = errors.Join(probeManifests(machine, &facts), probeDisks(machine, &facts), probePackages(ctx, machine, spec.Versions, &facts))
	if err != nil {
		return nil, err
	}
	return &facts, nil
}

func rebootRequired(ctx context.Context, machine system.Machine, spec host.Probe) (bool, error) {
	if command := spec.SentinelCommand; len(command) > 0 {
		_, err := machine.Run(ctx, command[0], command[1:]...)
		if system.ExitCode(err) == 1 {
			return false, nil
		}
		return err == nil, err
	}
	_, err := os.Stat(machine.Path(cmp.Or(spec.SentinelPath, defaultSentinel)))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func kubeletAllowsCgroupV1(machine system.Machine) bool {
	var config struct {
		FailCgroupV1 *bool `json:"failCgroupV1"`
	}
	data, err := os.ReadFile(machine.Path("/var/lib/kubelet/config.yaml"))
	return err == nil && yaml.Unmarshal(data, &config) == nil && config.FailCgroupV1 != nil && !*config.FailCgroupV1
}

func probeManifests(machine system.Machine, facts *host.Facts) (err error) {
	if facts.StrayManifests, err = strayManifests(machine); err != nil || !facts.ControlPlane {
		return err
	}
	flags, err := readFlags(machine, apiServer)
	facts.APIServerFlags = customFlags(flags)
	return err
}

func probeDisks(machine system.Machine, facts *host.Facts) error {
	// Round figures for three binaries, and for their packages and kube-proxy's image.
	facts.Disks = []host.Disk{{Path: "/usr/bin", Needed: 250 * mebibyte}, {Path: "/var/lib", Needed: 300 * mebibyte}}
	if facts.ControlPlane {
		facts.Disks[1].Needed += 700 * mebibyte // The control plane's images.
		facts.Disks = append(facts.Disks, host.Disk{Path: kubeadmBackups, Needed: etcdDataBytes(machine) + mebibyte})
	}
	for i, disk := range facts.Disks {
		free, err := system.FreeBytes(machine.Path(disk.Path))
		if err != nil {
			return err
		}
		facts.Disks[i].Free = free
	}
	return nil
}

// etcdDataBytes is the size of the directory that kubeadm copies before it upgrades etcd.
func etcdDataBytes(machine system.Machine) (total int64) {
	flags, err := readFlags(machine, "etcd")
	if err != nil || flags.last("data-dir") == "" {
		return 0 // etcd is external.
	}
	// The trailing separator follows a link. etcd removes files as we walk, so errors are no news.
	_ = filepath.Walk(machine.Path(flags.last("data-dir"))+"/", func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return nil
	})
	return total
}

func probePackages(ctx context.Context, machine system.Machine, versions []string, facts *host.Facts) error {
	manager, err := packages.Detect(ctx, machine)
	if errors.Is(err, packages.ErrNoManager) {
		return nil
	}
	if err != nil {
		return err
	}
	facts.PackageManager = manager.Name
	for _, wanted := range versions {
		availability := host.Availability{Wanted: wanted}
		release, err := manager.Find(ctx, version.MustParseGeneric(wanted))
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("looking for %s: %w", wanted, context.Cause(ctx))
		case err != nil:
			availability.Error = err.Error()
		default:
			availability.Found = "v" + release.Version.String()
		}
		machine.Logf("packages for %s: %s", wanted, cmp.Or(availability.Found, availability.Error))
		facts.Packages = append(facts.Packages, availability)
	}
	return nil
}
