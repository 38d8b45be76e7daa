package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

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
