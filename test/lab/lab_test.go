package lab

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAnImpossibleLabIsRefusedWithEveryReason(t *testing.T) {
	_, err := Up(t.Context(), Options{Version: "v1.20.0", ControlPlanes: 2, Workers: -1}, io.Discard)
	NewWithT(t).Expect(err).To(MatchError(And(
		ContainSubstring(`version "1.20.0" is not one of`),
		ContainSubstring("1 or 3 control planes, not 2"),
		ContainSubstring("not -1 workers"))))
}

func TestTheMirrorRedirectsAndAnswers403ForWhatItLacks(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	g.Expect(tree{"repositories/core:/stable:/v1.34/deb/Packages": "index"}.writeTo(dir)).To(Succeed())
	server := httptest.NewServer(mirrorHandler(dir))
	defer server.Close()

	for path, status := range map[string]int{
		"/core:/stable:/v1.34/deb/Packages": http.StatusOK,
		"/core:/stable:/v1.34/deb/":         http.StatusForbidden,
		"/core:/stable:/v1.35/deb/Packages": http.StatusForbidden,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
		g.Expect(err).NotTo(HaveOccurred())
		response, err := server.Client().Do(request)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(response.Body.Close()).To(Succeed())
		g.Expect(response.StatusCode).To(Equal(status), path)
		g.Expect(response.Request.URL.Path).To(Equal("/repositories" + path))
	}
}

func TestAnInterruptedBuildIsNotCached(t *testing.T) {
	g := NewWithT(t)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	_, err := cached("thing", "recipe", func(dir string) error {
		g.Expect(tree{"half": ""}.writeTo(dir)).To(Succeed())
		return io.ErrUnexpectedEOF
	})
	g.Expect(err).To(MatchError(io.ErrUnexpectedEOF))

	dir, err := cached("thing", "recipe", tree{"whole": ""}.writeTo)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.ReadDir(dir)).To(ConsistOf(HaveField("Name()", "whole")))
	g.Expect(cached("thing", "recipe", func(string) error { return io.ErrUnexpectedEOF })).To(Equal(dir))
}
