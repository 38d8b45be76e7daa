package schedule

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

type routes map[string]http.HandlerFunc

func body(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func code(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

// lookUp serves a repository that behaves like the project's: it redirects, and answers 403 for what it lacks.
func lookUp(t *testing.T, files routes) ([]Version, error) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rest, found := strings.CutPrefix(r.URL.Path, "/core:/stable:/"); found {
			http.Redirect(w, r, "/"+rest, http.StatusFound)
		} else if file := files[r.URL.Path]; file != nil {
			file(w, r)
		} else {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		}
	}))
	defer server.Close()
	repository := Repository(strings.Replace(server.URL, "//", "//ann:s3cret@", 1) + "/core:/stable:/{minor}/deb?token=s3cret")
	return repository.Releases(t.Context(), Cluster{Newest: Version{33, 5}, Architectures: []string{"amd64"}})
}

const thisMinor, nextMinor = "/v1.33/deb/Packages", "/v1.34/deb/Packages"

var thisIndex = body(packages("amd64", "1.33.5-1.1", "1.33.6-1.1"))

func TestMinorThatIsNotOutYetIsNoError(t *testing.T) {
	g := NewWithT(t)
	for _, next := range []http.HandlerFunc{code(403), code(404), body("")} {
		g.Expect(lookUp(t, routes{thisMinor: thisIndex, nextMinor: next})).To(Equal([]Version{{33, 5}, {33, 6}}))
	}
}

func TestMirrorMayHaveOnlyTheCompressedIndex(t *testing.T) {
	zipped := func(w http.ResponseWriter, _ *http.Request) {
		z := gzip.NewWriter(w)
		defer z.Close()
		fmt.Fprint(z, packages("amd64", "1.34.0-1.1"))
	}
	NewWithT(t).Expect(lookUp(t, routes{thisMinor: thisIndex, nextMinor + ".gz": zipped})).To(Equal([]Version{{33, 5}, {33, 6}, {34, 0}}))
}

func TestFailedLookUpIsNeverAnEmptyAnswer(t *testing.T) {
	cutShort := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "99999")
		thisIndex(w, r)
	}
	loop := func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) }
	for cause, files := range map[string]routes{
		"there is no package index (HTTP 403)": {},
		"503 Service Unavailable":              {thisMinor: thisIndex, nextMinor: code(503)},
		"not a package index":                  {thisMinor: thisIndex, nextMinor: body("<html>Sign in</html>")},
		"no kubeadm and kubelet of v1.33":      {thisMinor: body(packages("arm64", "1.33.6-1.1"))},
		"unexpected EOF":                       {thisMinor: cutShort},
		"10 redirects":                         {thisMinor: loop},
	} {
		NewWithT(t).Expect(lookUp(t, files)).Error().To(MatchError(And(ContainSubstring(cause), Not(ContainSubstring("s3cret")))))
	}
}

func TestRepositoryWithoutPlaceholderMustHaveEveryMinor(t *testing.T) {
	g, running := NewWithT(t), Cluster{Newest: Version{33, 5}, Architectures: []string{"amd64"}}
	server := httptest.NewServer(body(packages("amd64", "1.33.6-1.1", "1.34.0-1.1")))
	defer server.Close()
	g.Expect(Repository(server.URL+"/all/").Releases(t.Context(), running)).To(Equal([]Version{{33, 6}, {34, 0}}))
	for _, path := range []string{"/core:/stable:/v1.33/deb/", "/v1.33"} {
		g.Expect(Repository(server.URL+path).Releases(t.Context(), running)).Error().To(MatchError(ContainSubstring("v1.33 alone: write {minor}")))
	}
}
