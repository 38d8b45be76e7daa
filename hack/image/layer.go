package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// File is one file of an image. It belongs to root, and anyone may read it.
type File struct {
	// Path is the file's absolute path in the image.
	Path string
	// Source is the file on this machine to copy.
	Source string
	// Link, if set, makes the file a symbolic link to that path instead.
	Link string
}

func (l Layout) layer(files []File) (v1.Layer, error) {
	var content bytes.Buffer
	if err := writeTar(&content, files); err != nil {
		return nil, err
	}
	plain := static.NewLayer(content.Bytes(), types.OCIUncompressedLayer)
	if !l.Compress {
		return plain, nil
	}
	return tarball.LayerFromOpener(plain.Uncompressed, tarball.WithMediaType(types.OCILayer),
		tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching)
}

// writeTar records no times or owners, so that builds are reproducible.
func writeTar(w io.Writer, files []File) error {
	tw := tar.NewWriter(w)
	written := map[string]bool{".": true}
	for _, f := range files {
		name := strings.TrimPrefix(f.Path, "/")
		if err := writeDirs(tw, path.Dir(name), written); err != nil {
			return err
		}
		if err := writeFile(tw, name, f); err != nil {
			return fmt.Errorf("adding %s: %w", f.Path, err)
		}
	}
	return tw.Close()
}

func writeDirs(tw *tar.Writer, dir string, written map[string]bool) error {
	if written[dir] {
		return nil
	}
	written[dir] = true
	if err := writeDirs(tw, path.Dir(dir), written); err != nil {
		return err
	}
	return tw.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o755})
}

func writeFile(tw *tar.Writer, name string, f File) error {
	if f.Link != "" {
		return tw.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: f.Link, Mode: 0o777})
	}
	source, err := os.Open(f.Source)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: info.Size(), Mode: 0o644}
	if info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	if err := tw.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(tw, source)
	return err
}
