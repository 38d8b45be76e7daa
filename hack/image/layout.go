// Package image builds container images with no container engine: nodegate's own, and those that the lab runs.
package image

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// ManifestType is the media type of every image manifest in a Layout.
const ManifestType = "application/vnd.oci.image.manifest.v1+json"

const (
	indexType  = "application/vnd.oci.image.index.v1+json"
	configType = "application/vnd.oci.image.config.v1+json"
	layerType  = "application/vnd.oci.image.layer.v1.tar"
)

// Image is a Linux image of one layer.
type Image struct {
	// Arch is the architecture, as GOARCH spells it.
	Arch   string
	Config Config
	Files  []File
}

// Config is what an image tells the container runtime.
type Config struct {
	User       string            `json:"User,omitempty"`
	Env        []string          `json:"Env,omitempty"`
	Entrypoint []string          `json:"Entrypoint,omitempty"`
	Labels     map[string]string `json:"Labels,omitempty"`
}

// DefaultPath is the search path that Docker gives an image that sets none.
const DefaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

type platform struct {
	Architecture string `json:"architecture"`
	OS           string `json:"os"`
}

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int64             `json:"size"`
	Platform    *platform         `json:"platform,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type rootFS struct {
	Type    string   `json:"type"`
	DiffIDs []string `json:"diff_ids"`
}

type configFile struct {
	platform
	Config Config `json:"config"`
	RootFS rootFS `json:"rootfs"`
}

type manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Config        descriptor   `json:"config"`
	Layers        []descriptor `json:"layers"`
}

// stored is an image whose blobs are in a Layout.
type stored struct {
	descriptor descriptor
	manifest   manifest
}

// Layout is a directory of blobs, addressed by digest as in an OCI image layout.
type Layout struct {
	Dir string
	// Compress gzips layers: smaller to ship, slower to build and to unpack.
	Compress bool
}

// Add stores an image and returns the digest of its manifest. The same files always give the same digest.
func (l Layout) Add(img Image) (string, error) {
	s, err := l.add(img)
	return s.descriptor.Digest, err
}

// Blob returns the path of the blob with the given digest.
func (l Layout) Blob(digest string) string {
	return filepath.Join(l.Dir, blobPath(digest))
}

func blobPath(digest string) string {
	return "blobs/sha256/" + filepath.Base(strings.TrimPrefix(digest, "sha256:"))
}

func (l Layout) add(img Image) (stored, error) {
	layer, diffID, err := l.addLayer(img.Files)
	if err != nil {
		return stored{}, err
	}
	on := platform{Architecture: img.Arch, OS: "linux"}
	config, err := l.addBlob(configType, asJSON(configFile{on, img.Config, rootFS{"layers", []string{diffID}}}))
	if err != nil {
		return stored{}, err
	}
	m := manifest{SchemaVersion: 2, MediaType: ManifestType, Config: config, Layers: []descriptor{layer}}
	d, err := l.addBlob(ManifestType, asJSON(m))
	d.Platform = &on
	return stored{d, m}, err
}

func asJSON[T any](value T) func(io.Writer) error {
	return func(w io.Writer) error { return json.NewEncoder(w).Encode(value) }
}

func (l Layout) addBlob(mediaType string, write func(io.Writer) error) (descriptor, error) {
	dir := filepath.Join(l.Dir, "blobs", "sha256")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return descriptor{}, err
	}
	f, err := os.CreateTemp(dir, ".partial")
	if err != nil {
		return descriptor{}, err
	}
	defer os.Remove(f.Name())
	sum := sha256.New()
	err = write(io.MultiWriter(f, sum))
	size, seekErr := f.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr, f.Close()); err != nil {
		return descriptor{}, err
	}
	d := descriptor{MediaType: mediaType, Digest: fmt.Sprintf("sha256:%x", sum.Sum(nil)), Size: size}
	return d, os.Rename(f.Name(), l.Blob(d.Digest))
}
