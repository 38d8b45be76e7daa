//go:build lab

package suite

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nodegate/nodegate/api/v1alpha1"
	"github.com/nodegate/nodegate/hack/programs"
)

// restore starts a fresh etcd from a run's snapshot, and returns a client of it.
func restore(ctx context.Context, snapshot *v1alpha1.SnapshotStatus) *clientv3.Client {
	GinkgoHelper()
	Expect(snapshot).NotTo(BeNil())
	file := cluster.Path(snapshot.Node, snapshot.Path)
	data, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	Expect(fmt.Sprintf("%x", sha256.Sum256(data))).To(Equal(snapshot.SHA256))

	dir := GinkgoT().TempDir()
	out, err := exec.CommandContext(ctx, program(ctx, programs.Etcdutl), "snapshot", "restore", file, "--data-dir", filepath.Join(dir, "data")).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(out))

	// etcd names a socket's file after the URL's host and port.
	etcd := exec.CommandContext(ctx, program(ctx, programs.Etcd), "--data-dir=data", "--log-level=error",
		"--listen-peer-urls=unix://peer:1", "--listen-client-urls=unix://client:1", "--advertise-client-urls=unix://client:1")
	etcd.Dir, etcd.Stderr = dir, GinkgoWriter
	Expect(etcd.Start()).To(Succeed())
	DeferCleanup(func() {
		_ = etcd.Process.Kill() // the end of the spec's context may have come first
		_ = etcd.Wait()
	})
	socket := filepath.Join(dir, "client:1")
	Eventually(socket).Should(BeAnExistingFile())
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{"unix://" + socket}})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(client.Close)
	return client
}

func stored(ctx context.Context, etcd *clientv3.Client, key string) string {
	GinkgoHelper()
	answer, err := etcd.Get(ctx, key)
	Expect(err).NotTo(HaveOccurred())
	Expect(answer.Kvs).To(HaveLen(1), key)
	return string(answer.Kvs[0].Value)
}

func program(ctx context.Context, p programs.Package) string {
	GinkgoHelper()
	Expect(programs.Fetch(ctx, GinkgoWriter, p)).To(Succeed())
	return p.Path(p.Name)
}
