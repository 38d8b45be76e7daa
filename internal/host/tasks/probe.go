package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/packages"
	"github.com/nodegate/nodegate/internal/host/rehearsal"
	"github.com/nodegate/nodegate/internal/host/staticpod"
	"github.com/nodegate/nodegate/internal/host/system"
)

const mebibyte = 1 << 20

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
	facts.ControlPlane = machine.Exists(staticpod.Path(staticpod.APIServer))
	facts.CgroupV1 = !machine.Exists("/sys/fs/cgroup/cgroup.controllers")
	if facts.StrayManifests, err = staticpod.Strays(machine); err != nil {
		return nil, err
	}
	if err := errors.Join(probeDisks(machine, &facts), probePackages(ctx, machine, spec, &facts)); err != nil {
		return nil, err
	}
	return &facts, nil
}

// probeDisks adds up the needs of directories that share a file system.
func probeDisks(machine system.Machine, facts *host.Facts) error {
	// Round figures for three binaries, for their packages, and for kube-proxy's image and a rehearsal.
	needs := []host.Disk{{Path: "/var/lib", Needed: 300 * mebibyte}, {Path: "/usr/bin", Needed: 250 * mebibyte}, {Path: packages.CacheDirectory, Needed: 100 * mebibyte}}
	if facts.ControlPlane {
		needs[0].Needed += 700 * mebibyte // The control plane's images.
		needs = append(needs, host.Disk{Path: kubeadmBackups, Needed: etcdDataBytes(machine) + mebibyte})
	}
	var devices []uint64
	for _, need := range needs {
		disk, err := system.FileSystemOf(machine.Path(need.Path))
		if err != nil {
			return err
		}
		if i := slices.Index(devices, disk.Device); i >= 0 {
			facts.Disks[i].Needed += need.Needed
			continue
		}
		need.Free = disk.FreeBytes
		devices, facts.Disks = append(devices, disk.Device), append(facts.Disks, need)
	}
	return nil
}

// etcdDataBytes is the size of the directory that kubeadm copies before it upgrades etcd.
func etcdDataBytes(machine system.Machine) (total int64) {
	etcd, err := staticpod.Read(machine, staticpod.Etcd)
	if err != nil || etcd.Flags.Last("data-dir") == "" {
		return 0 // etcd is external.
	}
	// The trailing separator follows a link. etcd removes files as we walk, so errors are no news.
	_ = filepath.Walk(machine.Path(etcd.Flags.Last("data-dir"))+"/", func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return nil
	})
	return total
}

func probePackages(ctx context.Context, machine system.Machine, spec host.Probe, facts *host.Facts) error {
	manager, err := packages.Detect(ctx, machine)
	if errors.Is(err, packages.ErrNoManager) {
		return nil
	}
	if err != nil {
		return err
	}
	facts.PackageManager = manager.Name
	find := manager.Find
	if spec.Rehearsal != nil && facts.Kubeadm {
		r := rehearsal.New(machine, host.Rehearsal{Upgrade: withConfig(machine, spec.Rehearsal.Upgrade), ClusterConfiguration: spec.Rehearsal.ClusterConfiguration})
		if r.SetUp(ctx) {
			find = rehearsing(manager, r)
		}
		defer func() { facts.Findings = r.Findings() }()
	}
	for _, wanted := range spec.Versions {
		availability := host.Availability{Wanted: wanted}
		release, err := find(ctx, version.MustParseGeneric(wanted))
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

// rehearsing is [packages.Manager.Find], which also downloads what it finds and rehearses with that.
func rehearsing(manager *packages.Manager, r *rehearsal.Rehearsal) func(context.Context, *version.Version) (packages.Release, error) {
	return func(ctx context.Context, wanted *version.Version) (packages.Release, error) {
		download, err := manager.Sample(ctx, wanted)
		if err != nil {
			return packages.Release{}, err
		}
		r.Try(ctx, download)
		return download.Release, download.Remove()
	}
}
