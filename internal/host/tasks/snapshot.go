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
	"strings"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/nodegate/nodegate/internal/host"
	"github.com/nodegate/nodegate/internal/host/system"
)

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
