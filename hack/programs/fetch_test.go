package programs

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
)

// mirror stands in for the release sites of a machine with an empty cache and no package manager.
type mirror struct {
	files    map[string][]byte
	requests atomic.Int32
}

func newMirror(t *testing.T) *mirror {
	m := &mirror{files: map[string][]byte{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		m.requests.Add(1)
		content, found := m.files["https:/"+request.URL.Path]
		if !found {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(content)
	}))
	t.Cleanup(server.Close)
	t.Setenv("NODEGATE_MIRROR", server.URL+"/")
	for _, name := range []string{"PATH", "HOME", "XDG_CACHE_HOME", "NODEGATE_PROGRAMS"} {
		t.Setenv(name, t.TempDir())
	}
	return m
}

// publish serves a release, whose checksum file has the format: %[1]x is the sum and %[2]s the file's name.
func (m *mirror) publish(r release, content []byte, format string) {
	m.files[r.url] = content
	m.files[r.checksumURL] = fmt.Appendf(nil, format, sha256.Sum256(content), path.Base(r.url))
}

func archiveOf(g Gomega, name, content string) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, file := range [][2]string{{"release/LICENSE", "terms"}, {"release/" + name, content}} {
		g.Expect(files.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))})).To(Succeed())
		g.Expect(io.WriteString(files, file[1])).To(Equal(len(file[1])))
	}
	g.Expect(files.Close()).To(Succeed())
	g.Expect(zipped.Close()).To(Succeed())
	return archive.Bytes()
}

func TestFetchDownloadsEachKindOfRelease(t *testing.T) {
	g, m := NewWithT(t), newMirror(t)
	kubectl := KubernetesClient(PackagedKubernetes)
	m.publish(kubectl.releases[0], []byte("a kubectl"), "%[1]x")
	m.publish(Helm3.releases[0], archiveOf(g, "helm", "a helm"), "%x  %s\n")
	m.publish(Promtool.releases[0], archiveOf(g, "promtool", "a promtool"), "0000  other.tar.gz\n%x  %s\n")

	var progress strings.Builder
	g.Expect(Fetch(t.Context(), &progress, kubectl, Helm3, Promtool)).To(Succeed())
	g.Expect(progress.String()).To(HavePrefix("Fetching kubernetes-client, helm, promtool (at most about 165 MB, once)"))
	for _, p := range []Package{kubectl, Helm3, Promtool} {
		g.Expect(os.ReadFile(p.Path(p.Commands[0]))).To(BeEquivalentTo("a " + p.Commands[0]))
	}
}

func TestConcurrentFetchesDownloadOnce(t *testing.T) {
	g, m := NewWithT(t), newMirror(t)
	m.publish(Helm4.releases[0], archiveOf(g, "helm", "a helm"), "%x  %s\n")
	var fetches errgroup.Group
	for range 8 {
		fetches.Go(func() error { return Fetch(t.Context(), io.Discard, Helm4) })
	}
	g.Expect(fetches.Wait()).To(Succeed())
	g.Expect(m.requests.Load()).To(BeEquivalentTo(2), "the archive and its checksum")
}

func TestFetchKeepsNothingOfABadDownload(t *testing.T) {
	kubectl := KubernetesClient("1.33.4")
	r := kubectl.releases[0]
	for complaint, spoil := range map[string]func(*mirror){
		"has the checksum": func(m *mirror) { m.files[r.url] = []byte("cut sho") },
		`"" is published`:  func(m *mirror) { m.files[r.checksumURL] = nil },
		"404 Not Found":    func(m *mirror) { delete(m.files, r.url) },
	} {
		t.Run(complaint, func(t *testing.T) {
			g, m := NewWithT(t), newMirror(t)
			m.publish(r, []byte("cut short"), "%[1]x")
			spoil(m)
			g.Expect(Fetch(t.Context(), io.Discard, kubectl)).To(MatchError(ContainSubstring(complaint)))
			g.Expect(kubectl.Dir()).NotTo(BeADirectory())
		})
	}
}

func TestANamedDirectoryComesFirstButStandsForOneVersion(t *testing.T) {
	g, m := NewWithT(t), newMirror(t)
	named := os.Getenv("NODEGATE_PROGRAMS")
	g.Expect(os.WriteFile(filepath.Join(named, "helm"), nil, 0o700)).To(Succeed())
	g.Expect(Fetch(t.Context(), io.Discard, Helm3)).To(Succeed())
	g.Expect(Helm3.Dir()).To(Equal(named))
	g.Expect(m.requests.Load()).To(BeZero())
	g.Expect(Helm4.present()).To(BeFalse())

	g.Expect(os.Mkdir(filepath.Join(named, "helm-4.2.0"), 0o700)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(named, "helm-4.2.0", "helm"), nil, 0o700)).To(Succeed())
	g.Expect(Helm4.Dir()).To(Equal(filepath.Join(named, "helm-4.2.0")))
}

// The cache is keyed by version, so a pin that moved alone would leave old programs in use.
func TestToolsHaveTheVersionsThatTheirModulesPin(t *testing.T) {
	g := NewWithT(t)
	for module, p := range map[string]Package{
		"go.etcd.io/etcd/server/v3": Etcd, "go.etcd.io/etcd/etcdutl/v3": Etcdutl, "sigs.k8s.io/kwok": Kwok,
		"sigs.k8s.io/controller-tools": ControllerGen, "github.com/prometheus/alertmanager": Alertmanager,
	} {
		g.Expect(os.ReadFile(filepath.Join("../tools", p.goTool.module, "go.mod"))).To(ContainSubstring(module + " v" + p.Version + " "))
	}
}

// One module at another version would have a first make demo compile client-go twice.
func TestKwokSharesClientGoWithNodegate(t *testing.T) {
	g := NewWithT(t)
	modulesUnderClientGo := func(dir string) []string {
		const format = "{{with .Module}}{{.Path}}@{{.Version}}{{end}}"
		listed, err := exec.CommandContext(t.Context(), "go", "list", "-C", dir, "-deps", "-f", format, "k8s.io/client-go/informers").Output()
		g.Expect(err).NotTo(HaveOccurred())
		return slices.Compact(slices.Sorted(strings.FieldsSeq(string(listed))))
	}
	g.Expect(modulesUnderClientGo("../tools")).To(ConsistOf(modulesUnderClientGo("../..")))
}
