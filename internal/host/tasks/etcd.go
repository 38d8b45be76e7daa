package tasks

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/staticpod"
	"github.com/nodegate/nodegate/internal/host/system"
)

// membersTimeout outlasts a restart of etcd, which a new kubelet can cause.
const membersTimeout = time.Minute

// askEtcd reaches etcd as the API server does, which serves for stacked and external
// etcd alike. It tries each endpoint until ask succeeds.
func askEtcd(machine system.Machine, purpose string, ask func(*etcd.Client) error) error {
	server, err := staticpod.Read(machine, staticpod.APIServer)
	if err != nil {
		return fmt.Errorf("finding etcd through the API server's manifest: %w", err)
	}
	var problems []error
	for endpoint := range strings.SplitSeq(server.Flags.Last("etcd-servers"), ",") {
		machine.Logf("%s of etcd at %s", purpose, endpoint)
		client, err := dialEtcd(machine, server.Flags, endpoint)
		if err == nil {
			err = ask(client)
			_ = client.Close() // The answer is in.
		}
		if err == nil {
			return nil
		}
		problems = append(problems, fmt.Errorf("%s of etcd at %q: %w", purpose, endpoint, err))
	}
	return errors.Join(problems...)
}

func dialEtcd(machine system.Machine, flags host.Flags, endpoint string) (*etcd.Client, error) {
	config := etcd.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()}
	// The node's proxy is for packages. The cluster's Secrets must not pass through it.
	config.DialOptions = []grpc.DialOption{grpc.WithNoProxy()}
	if strings.HasPrefix(endpoint, "https://") {
		file := func(flag string) string {
			if flags.Last(flag) == "" {
				return ""
			}
			return machine.Path(flags.Last(flag))
		}
		var err error
		files := transport.TLSInfo{TrustedCAFile: file("etcd-cafile"), CertFile: file("etcd-certfile"), KeyFile: file("etcd-keyfile")}
		if config.TLS, err = files.ClientConfig(); err != nil {
			return nil, err
		}
	}
	return etcd.New(config)
}

// etcdMembers is empty unless kubeadm runs etcd on this node.
func etcdMembers(ctx context.Context, machine system.Machine) (names []string, err error) {
	if !machine.Exists(staticpod.Path(staticpod.Etcd)) {
		return nil, nil
	}
	err = askEtcd(machine, "listing the members", func(client *etcd.Client) error {
		ctx, cancel := context.WithTimeout(ctx, membersTimeout)
		defer cancel()
		// The client's own MemberList would give "deadline exceeded" in place of why it cannot connect.
		list, err := etcdserverpb.NewClusterClient(client.ActiveConnection()).
			MemberList(ctx, &etcdserverpb.MemberListRequest{Linearizable: true}, grpc.WaitForReady(true))
		for _, member := range list.GetMembers() {
			names = append(names, cmp.Or(member.GetName(), strings.Join(member.GetPeerURLs(), ",")))
		}
		return err
	})
	slices.Sort(names)
	return names, err
}

const (
	defaultSnapshotDirectory = host.StateDirectory + "/snapshots"
	defaultSnapshotsKept     = 3
	// Only files named like this are ever pruned, so the directory can be shared.
	snapshotPattern = "nodegate-etcd-*.db"

	etcdAnswerTimeout = 15 * time.Second
)

func snapshot(ctx context.Context, machine system.Machine, spec host.Snapshot) (*host.SnapshotFile, error) {
	directory := cmp.Or(spec.Directory, defaultSnapshotDirectory)
	if err := os.MkdirAll(machine.Path(directory), 0o700); err != nil {
		return nil, err
	}
	// What a killed attempt left behind.
	if err := prune(machine, machine.Path(directory), "."+snapshotPattern+".*.part", 0); err != nil {
		return nil, err
	}
	name := path.Join(directory, strings.Replace(snapshotPattern, "*", time.Now().UTC().Format("20060102T150405.000Z"), 1))

	var file *host.SnapshotFile
	err := askEtcd(machine, "saving a snapshot", func(client *etcd.Client) (err error) {
		file, err = saveSnapshot(ctx, machine, client, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	machine.Logf("verified %s: %d bytes, sha256 %s", name, file.Bytes, file.SHA256)
	// The new one is spared by name, since a clock that was put back makes it look old.
	keep := cmp.Or(spec.Keep, defaultSnapshotsKept)
	if err := prune(machine, machine.Path(directory), snapshotPattern, keep-1, machine.Path(name)); err != nil {
		machine.Logf("could not prune old snapshots: %v", err)
	}
	return file, nil
}

func saveSnapshot(ctx context.Context, machine system.Machine, client *etcd.Client, name string) (*host.SnapshotFile, error) {
	if err := checkMember(ctx, client, machine.Path(name)); err != nil {
		return nil, err
	}
	response, err := client.SnapshotWithVersion(ctx)
	if err != nil {
		return nil, err
	}
	defer response.Snapshot.Close()
	// It holds every Secret in the cluster.
	if err := system.WriteFrom(machine.Path(name), response.Snapshot, 0o600); err != nil {
		return nil, err
	}
	size, sum, err := verifySnapshot(machine.Path(name))
	if err != nil {
		return nil, errors.Join(err, os.Remove(machine.Path(name)))
	}
	return &host.SnapshotFile{Path: name, Bytes: size, SHA256: sum}, nil
}

// checkMember makes sure that the snapshot will be current and will fit.
func checkMember(ctx context.Context, client *etcd.Client, destination string) error {
	ctx, cancel := context.WithTimeout(ctx, etcdAnswerTimeout)
	defer cancel()
	// A member that is cut off would hand over its stale data without complaint,
	// but it cannot answer a linearizable read.
	if _, err := client.Get(ctx, "health"); err != nil {
		return fmt.Errorf("the member is unreachable or has no quorum: %w", err)
	}
	status, err := client.Status(ctx, client.Endpoints()[0])
	if err != nil {
		return err
	}
	disk, err := system.FileSystemOf(destination)
	// The disk is often etcd's own, which must not be left full.
	if needed := 2 * status.DbSize; err == nil && disk.FreeBytes < needed {
		return fmt.Errorf("%s has %d MiB free; twice the database is %d MiB", path.Dir(destination), disk.FreeBytes/mebibyte, needed/mebibyte)
	}
	return err
}

// verifySnapshot reads the file back and compares it with the digest that etcd puts
// at its end. etcdctl leaves that until the day of the restore.
func verifySnapshot(name string) (size int64, sum string, err error) {
	file, err := os.Open(name)
	if err != nil {
		return 0, "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, "", err
	}
	digest := sha256.New()
	if _, err := io.CopyN(digest, file, info.Size()-sha256.Size); err != nil {
		return 0, "", err
	}
	trailer, err := io.ReadAll(file)
	if err != nil {
		return 0, "", err
	}
	if info.Size() <= sha256.Size || !bytes.Equal(trailer, digest.Sum(nil)) {
		return 0, "", errors.New("the snapshot does not match etcd's digest of it")
	}
	digest.Write(trailer)
	return info.Size(), hex.EncodeToString(digest.Sum(nil)), nil
}
