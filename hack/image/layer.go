package image

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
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

// addLayer also returns the digest of the uncompressed layer, which the image's configuration names.
func (l Layout) addLayer(files []File) (descriptor, string, error) {
	if !l.Compress {
		d, err := l.addBlob(layerType, func(w io.Writer) error { return writeTar(w, files) })
		return d, d.Digest, err
	}
	sum := sha256.New()
	d, err := l.addBlob(layerType+"+gzip", func(w io.Writer) error {
		zw := gzip.NewWriter(w)
		return errors.Join(writeTar(io.MultiWriter(zw, sum), files), zw.Close())
	})
	return d, fmt.Sprintf("sha256:%x", sum.Sum(nil)), err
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
