//go:build dist

package dist_test

import (
	"crypto/rand"
	"encoding/pem"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/registry"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/nodegate/nodegate/test/cluster"
)

// forge stands in for GitHub: a registry, and the downloads of one release.
// It has TLS and a password, so that the release runs with the very flags that it has there.
type forge struct{ host string }

func (f *forge) registry() string { return f.host + "/owner" }
func (f *forge) image() string    { return f.registry() + "/nodegate:" + version }
func (f *forge) chart() string    { return "oci://" + f.registry() + "/charts/nodegate" }
func (f *forge) homepage() string { return "https://" + f.host + "/owner/nodegate" }

const downloadPath = "/owner/nodegate/releases/download/v" + version + "/"

func (f *forge) download(name string) string { return "https://" + f.host + downloadPath + name }

// startForge serves the files in dir, and has the programs that start after it trust the forge and be logged in.
func startForge(dir string) *forge {
	GinkgoHelper()
	password, logger := rand.Text(), log.New(GinkgoWriter, "", 0)
	mux := http.NewServeMux()
	mux.Handle("/v2/", requirePassword(password, registry.New(registry.Logger(logger))))
	mux.Handle(downloadPath, http.StripPrefix(downloadPath, http.FileServer(http.Dir(dir))))
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = logger
	server.StartTLS()
	DeferCleanup(server.Close)
	trust(server)

	// The caller's own logins are neither used nor changed.
	for _, variable := range []string{"DOCKER_CONFIG", "HELM_CONFIG_HOME", "HELM_CACHE_HOME"} {
		GinkgoT().Setenv(variable, GinkgoT().TempDir())
	}
	f := &forge{host: server.Listener.Addr().String()}
	login := exec.Command(crane, "auth", "login", f.host, "--username", "owner", "--password-stdin")
	login.Stdin = strings.NewReader(password + "\n")
	Expect(cluster.Run(login).Err()).To(Succeed())
	return f
}

func requirePassword(password string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, given, _ := request.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, request)
	})
}

// trust keeps the roots that the caller named, which Go may need to download modules.
func trust(server *httptest.Server) {
	GinkgoHelper()
	roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if named := os.Getenv("SSL_CERT_FILE"); named != "" {
		roots = append(roots, read(named)...)
	}
	file := filepath.Join(GinkgoT().TempDir(), "roots.pem")
	Expect(os.WriteFile(file, roots, 0o600)).To(Succeed())
	GinkgoT().Setenv("SSL_CERT_FILE", file)
}
