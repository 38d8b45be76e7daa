package schedule

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// DefaultRepository is the Kubernetes project's own.
const DefaultRepository Repository = "https://pkgs.k8s.io/core:/stable:/{minor}/deb/"

const lookupTimeout = 30 * time.Second

var errNoIndex = errors.New("there is no package index")

// Repository is the URL of a flat apt repository, in which {minor} stands for v1.34 and the like.
type Repository string

// Releases returns what the cluster could install of its newest minor and of the next.
// It follows redirects, and takes a proxy from the environment.
func (r Repository) Releases(ctx context.Context, cluster Cluster) ([]Version, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	minor := cluster.Newest.Minor
	// The running minor must be there. That tells a repository that works from one that refuses everything.
	current, err := r.index(ctx, minor)
	if err != nil {
		return nil, err
	}
	patches := current.releases(minor, cluster.Architectures)
	if len(patches) == 0 {
		return nil, fmt.Errorf("the repository has no kubeadm and kubelet of v1.%d for the nodes' architectures %v", minor, cluster.Architectures)
	}
	next, err := r.index(ctx, minor+1)
	if err != nil && !errors.Is(err, errNoIndex) {
		return nil, err
	}
	return append(patches, next.releases(minor+1, cluster.Architectures)...), nil
}

func (r Repository) index(ctx context.Context, minor uint) (index, error) {
	base, err := url.Parse(strings.ReplaceAll(strings.TrimSpace(string(r)), "{minor}", fmt.Sprintf("v1.%d", minor)))
	if err != nil {
		return nil, fmt.Errorf("the repository is not a URL: %w", errors.Unwrap(err))
	}
	found, err := fetchIndex(ctx, base.JoinPath("Packages"))
	if errors.Is(err, errNoIndex) {
		found, err = fetchIndex(ctx, base.JoinPath("Packages.gz"))
	}
	if err != nil {
		// The rest of the URL may hold a password or a token.
		return nil, fmt.Errorf("reading %s%s: %w", base.Host, base.Path, err)
	}
	return found, nil
}

func fetchIndex(ctx context.Context, address *url.URL) (index, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer response.Body.Close()
	switch code := response.StatusCode; code {
	case http.StatusOK:
	// The project's repositories are an S3 bucket, which answers 403 for what it does not have.
	case http.StatusForbidden, http.StatusNotFound:
		return nil, fmt.Errorf("%w (HTTP %d)", errNoIndex, code)
	default:
		return nil, fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
	}
	var body io.Reader = response.Body
	if strings.HasSuffix(address.Path, ".gz") && !response.Uncompressed {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return parseIndex(body)
}

const (
	maxIndexBytes = 16 << 20
	maxLineBytes  = 256 << 10
	// maxPatches bounds what a schedule stores. No minor of Kubernetes has had 25.
	maxPatches = 100
)

// packageVersion matches a final release with any epoch and Debian revision. A pre-release has a tilde.
var packageVersion = regexp.MustCompile(`^(?:\d+:)?(1\.\d{1,3}\.\d{1,3})(?:-\d[0-9A-Za-z.+]*)?$`)

// debianArchitectures holds the names that differ from Go's.
var debianArchitectures = map[string]string{"ppc64le": "ppc64el", "arm": "armhf"}

// build is one package for one architecture.
type build struct {
	name, architecture string
	version            Version
}

// index is the kubeadm and kubelet packages of an apt repository.
type index map[build]bool

// parseIndex reads an apt Packages file.
func parseIndex(source io.Reader) (index, error) {
	limited := &io.LimitedReader{R: source, N: maxIndexBytes + 1}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, maxLineBytes)
	found, current := index{}, stanza{}
	var err error
	for number := 1; err == nil && lines.Scan(); number++ {
		if line := strings.TrimPrefix(lines.Text(), "\ufeff"); strings.TrimSpace(line) == "" {
			found.add(current)
			current = stanza{}
		} else if !current.read(line) {
			err = fmt.Errorf("it is not a package index: line %d is not a field", number)
		}
	}
	found.add(current)
	switch {
	case limited.N == 0:
		return nil, fmt.Errorf("it is larger than %d MiB", maxIndexBytes>>20)
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return nil, fmt.Errorf("it is not a package index: a line is longer than %d KiB", maxLineBytes>>10)
	case lines.Err() != nil, err != nil:
		return nil, cmp.Or(lines.Err(), err)
	}
	return found, nil
}

type stanza struct{ name, version, architecture string }

var fieldName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)

// read reports whether line belongs in a stanza.
func (s *stanza) read(line string) bool {
	if line[0] == ' ' || line[0] == '\t' || line[0] == '#' {
		return true
	}
	field, value, found := strings.Cut(line, ":")
	value = strings.TrimSpace(value)
	switch strings.ToLower(field) {
	case "package":
		s.name = value
	case "version":
		s.version = value
	case "architecture":
		s.architecture = value
	}
	return found && fieldName.MatchString(field)
}

func (x index) add(s stanza) {
	if s.name != "kubeadm" && s.name != "kubelet" {
		return
	}
	if match := packageVersion.FindStringSubmatch(s.version); match != nil {
		if v, err := parseVersion(match[1]); err == nil {
			x[build{name: s.name, architecture: s.architecture, version: v}] = true
		}
	}
}

// releases returns the versions of a minor that every architecture can install,
// oldest first. Packages are published one by one, so a release may be incomplete.
func (x index) releases(minor uint, architectures []string) []Version {
	var versions []Version
	for b := range x {
		lacking := func(architecture string) bool { return !x.installable(b.version, architecture) }
		if b.version.Minor == minor && !lacking(b.architecture) && !slices.ContainsFunc(architectures, lacking) {
			versions = append(versions, b.version)
		}
	}
	slices.SortFunc(versions, Version.compare)
	versions = slices.Compact(versions)
	return versions[max(len(versions)-maxPatches, 0):]
}

func (x index) installable(v Version, architecture string) bool {
	if debian, differs := debianArchitectures[architecture]; differs {
		architecture = debian
	}
	has := func(name string) bool { return x[build{name, architecture, v}] || x[build{name, "all", v}] }
	return has("kubeadm") && has("kubelet")
}
