package schedule

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// DefaultRepository is the Kubernetes project's own.
const DefaultRepository Repository = "https://pkgs.k8s.io/core:/stable:/{minor}/deb/"

const lookupTimeout = 30 * time.Second

var (
	errNoIndex  = errors.New("there is no package index")
	minorInPath = regexp.MustCompile(`/(v1\.\d+)(/|$)`)
)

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
	// With no {minor}, it may be a mirror that has every minor in one index.
	if named := minorInPath.FindStringSubmatch(base.Path); named != nil && !strings.Contains(string(r), "{minor}") {
		return nil, fmt.Errorf("the repository is that of %s alone: write {minor} in its place", named[1])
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
