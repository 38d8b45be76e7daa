package image

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
)

type index struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Manifests     []descriptor `json:"manifests"`
}

type layoutMarker struct {
	Version string `json:"imageLayoutVersion"`
}

// dockerEntry is what Docker's classic image store reads instead of the OCI index.
type dockerEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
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
	top, first, err := l.addAll(images)
	if err != nil {
		return err
	}
	top.Annotations = map[string]string{"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": tag}
	docker := dockerEntry{blobPath(first.Config.Digest), []string{reference}, []string{blobPath(first.Layers[0].Digest)}}
	err = errors.Join(
		l.create("oci-layout", asJSON(layoutMarker{"1.0.0"})),
		l.create("index.json", asJSON(index{2, indexType, []descriptor{top}})),
		l.create("manifest.json", asJSON([]dockerEntry{docker})),
	)
	if err != nil {
		return err
	}
	return l.pack(w)
}

// addAll returns what a reference to the images points at, and the first image's manifest.
func (l Layout) addAll(images []Image) (descriptor, manifest, error) {
	if len(images) == 0 {
		return descriptor{}, manifest{}, errors.New("an archive needs at least one image")
	}
	all := index{SchemaVersion: 2, MediaType: indexType}
	var manifests []manifest
	for _, img := range images {
		s, err := l.add(img)
		if err != nil {
			return descriptor{}, manifest{}, err
		}
		all.Manifests = append(all.Manifests, s.descriptor)
		manifests = append(manifests, s.manifest)
	}
	if len(images) == 1 {
		return all.Manifests[0], manifests[0], nil
	}
	top, err := l.addBlob(indexType, asJSON(all))
	return top, manifests[0], err
}

func (l Layout) create(name string, write func(io.Writer) error) error {
	f, err := os.Create(filepath.Join(l.Dir, name))
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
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
