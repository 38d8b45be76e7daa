// Package image builds container images with no container engine: nodegate's own, and those that the lab runs.
package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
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

var referencePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._:-]*(?:/[a-z0-9][a-z0-9._-]*)+:(\w[\w.-]{0,127})$`)

// Tag returns the tag of a reference, which must have the form HOST/NAME:TAG.
func Tag(reference string) (string, error) {
	match := referencePattern.FindStringSubmatch(reference)
	if match == nil {
		return "", fmt.Errorf("image %q is not HOST/NAME:TAG with a tag of letters, digits, '_', '.' and '-'", reference)
	}
	return match[1], nil
}

// WriteArchive writes one image for each architecture under one reference, as a tar file that is both an OCI archive
// and a Docker archive. Docker's classic image store knows one architecture only, and takes the first.
// The layout is scratch space and must be empty.
func (l Layout) WriteArchive(w io.Writer, reference string, images ...Image) error {
	tag, err := Tag(reference)
	if err != nil {
		return err
	}
	if len(images) == 0 {
		return errors.New("an archive needs at least one image")
	}
	built, entries := make([]v1.Image, len(images)), make([]mutate.IndexAddendum, len(images))
	for i, img := range images {
		if built[i], err = l.build(img); err != nil {
			return err
		}
		entries[i] = mutate.IndexAddendum{Add: built[i], Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: img.Arch}}}
	}
	top := entries[0]
	if len(entries) > 1 {
		top = mutate.IndexAddendum{Add: mutate.AppendManifests(empty.Index, entries...)}
	}
	top.Annotations = map[string]string{"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": tag}
	if _, err := layout.Write(l.Dir, mutate.AppendManifests(empty.Index, top)); err != nil {
		return err
	}
	if err := l.writeDockerManifest(reference, built[0]); err != nil {
		return err
	}
	return l.pack(w)
}

// writeDockerManifest points Docker's classic image store at the layout's blobs. tarball.Write would store them again.
func (l Layout) writeDockerManifest(reference string, img v1.Image) error {
	manifest, err := img.Manifest()
	if err != nil {
		return err
	}
	config, layer := blobPath(manifest.Config.Digest.Hex), blobPath(manifest.Layers[0].Digest.Hex)
	data, err := json.Marshal(tarball.Manifest{{Config: config, RepoTags: []string{reference}, Layers: []string{layer}}})
	if err != nil {
		return err
	}
	return layout.Path(l.Dir).WriteFile("manifest.json", data, 0o644)
}

func (l Layout) pack(w io.Writer) error {
	blobs, err := os.ReadDir(filepath.Join(l.Dir, "blobs", "sha256"))
	if err != nil {
		return err
	}
	names := []string{"oci-layout", "index.json", "manifest.json"}
	for _, blob := range blobs {
		names = append(names, blobPath(blob.Name()))
	}
	var files []File
	for _, name := range names {
		files = append(files, File{Path: name, Source: filepath.Join(l.Dir, name)})
	}
	return writeTar(w, files)
}
