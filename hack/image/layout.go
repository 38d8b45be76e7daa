// Package image builds container images with no container engine: nodegate's own, and those that the lab runs.
package image

import (
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// ManifestType is the media type of every image manifest in a Layout.
const ManifestType = string(types.OCIManifestSchema1)

// DefaultPath is the search path that Docker gives an image that sets none.
const DefaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Image is a Linux image of one layer.
type Image struct {
	// Arch is the architecture, as GOARCH spells it.
	Arch   string
	Config Config
	Files  []File
}

// Config is what an image tells the container runtime.
type Config = v1.Config

// Layout is a directory of blobs, addressed by digest as in an OCI image layout.
type Layout struct {
	Dir string
	// Compress gzips layers: smaller to ship, slower to build and to unpack.
	Compress bool
}

// Add stores an image and returns the digest of its manifest. The same files always give the same digest.
func (l Layout) Add(img Image) (string, error) {
	built, err := l.build(img)
	if err != nil {
		return "", err
	}
	if err := layout.Path(l.Dir).WriteImage(built); err != nil {
		return "", err
	}
	digest, err := built.Digest()
	return digest.String(), err
}

// Blob returns the path of the blob with the given digest.
func (l Layout) Blob(digest string) string {
	return filepath.Join(l.Dir, blobPath(digest))
}

func blobPath(digest string) string {
	return "blobs/sha256/" + filepath.Base(strings.TrimPrefix(digest, "sha256:"))
}

func (l Layout) build(img Image) (v1.Image, error) {
	layer, err := l.layer(img.Files)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{OS: "linux", Architecture: img.Arch, Config: img.Config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
