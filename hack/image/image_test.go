package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	. "github.com/onsi/gomega"
)

const reference = "example.test/nodegate:v1.2.3"

func TestImageHasWhatTheDockerfileHas(t *testing.T) {
	g := NewWithT(t)
	dockerfile, err := os.ReadFile("../../Dockerfile")
	g.Expect(err).NotTo(HaveOccurred())
	build, final, _ := strings.Cut(string(dockerfile), "FROM scratch\n")
	g.Expect(build).To(ContainSubstring(`-ldflags "` + linkerFlags("$VERSION") + `"`))

	img := nodegate("/out/nodegate", caBundlePath, "$VERSION", "amd64")
	want := []string{"ARG VERSION=devel", "USER " + img.Config.User, fmt.Sprintf("ENTRYPOINT %q", img.Config.Entrypoint)}
	for _, f := range img.Files {
		want = append(want, "COPY --from=build "+f.Source+" "+f.Path)
	}
	for key, value := range img.Config.Labels {
		want = append(want, "LABEL "+key+"="+value)
	}
	g.Expect(strings.Split(strings.TrimSpace(final), "\n")).To(ConsistOf(want))
}

func TestTheImageTrustsThePublicRoots(t *testing.T) {
	var names []string
	for block, rest := pem.Decode(publicRoots()); block != nil; block, rest = pem.Decode(rest) {
		root, err := x509.ParseCertificate(block.Bytes)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		names = append(names, root.Subject.CommonName)
	}
	NewWithT(t).Expect(names).To(ContainElement("ISRG Root X1"))
}

func TestArchiveHoldsEachArchitectureUnderOneName(t *testing.T) {
	g := NewWithT(t)
	files := untar(g, archive(t, program(t, "amd64"), program(t, "arm64")))
	blob := func(d v1.Descriptor) []byte {
		data := files[blobPath(d.Digest.Hex)]
		g.Expect(data).To(HaveLen(int(d.Size)))
		g.Expect(digest(data)).To(Equal(d.Digest))
		return data
	}

	top := decode[v1.IndexManifest](g, files["index.json"]).Manifests
	g.Expect(top).To(ConsistOf(HaveField("Annotations", HaveKeyWithValue("io.containerd.image.name", reference))))
	images := decode[v1.IndexManifest](g, blob(top[0])).Manifests
	g.Expect(images).To(HaveExactElements(HaveField("Platform.Architecture", "amd64"), HaveField("Platform.Architecture", "arm64")))
	for _, d := range images {
		m := decode[v1.Manifest](g, blob(d))
		layer := gunzip(g, blob(m.Layers[0]))
		g.Expect(decode[v1.ConfigFile](g, blob(m.Config)).RootFS.DiffIDs).To(ConsistOf(digest(layer)))
		g.Expect(untar(g, layer)).To(HaveKeyWithValue("bin/program", []byte(d.Platform.Architecture)))
	}

	docker := decode[tarball.Manifest](g, files["manifest.json"])
	g.Expect(docker).To(ConsistOf(HaveField("RepoTags", ConsistOf(reference))))
	g.Expect(decode[v1.ConfigFile](g, files[docker[0].Config]).Architecture).To(Equal("amd64"))
	g.Expect(files).To(HaveKey(docker[0].Layers[0]))
}

func TestAnAddedImageCanBeReadByItsDigests(t *testing.T) {
	g, l := NewWithT(t), Layout{Dir: t.TempDir()}
	blob := func(name string) []byte {
		data, err := os.ReadFile(l.Blob(name))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(digest(data).String()).To(Equal(name))
		return data
	}
	added, err := l.Add(program(t, "amd64"))
	g.Expect(err).NotTo(HaveOccurred())

	m := decode[v1.Manifest](g, blob(added))
	g.Expect(m.MediaType).To(BeEquivalentTo(ManifestType))
	g.Expect(m.Layers).To(ConsistOf(HaveField("MediaType", BeEquivalentTo("application/vnd.oci.image.layer.v1.tar"))))
	g.Expect(decode[v1.ConfigFile](g, blob(m.Config.Digest.String())).RootFS.DiffIDs).To(ConsistOf(m.Layers[0].Digest))
	g.Expect(untar(g, blob(m.Layers[0].Digest.String()))).To(HaveKeyWithValue("bin/program", []byte("amd64")))
}

func TestTheSameFilesGiveTheSameArchive(t *testing.T) {
	g := NewWithT(t)
	older := program(t, "amd64")
	g.Expect(os.Chtimes(older.Files[0].Source, time.Time{}, time.Unix(1, 0))).To(Succeed())
	g.Expect(archive(t, older)).To(Equal(archive(t, program(t, "amd64"))))
}

func TestAReferenceThatNoRegistryTakesIsRefused(t *testing.T) {
	for _, bad := range []string{"nodegate:v1", "example.test/nodegate", "example.test/nodegate:v1+dirty", "example.test/nodegate:v1 -X a=b"} {
		_, err := Tag(bad)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("is not HOST/NAME:TAG")), bad)
	}
}

func program(t *testing.T, arch string) Image {
	source := filepath.Join(t.TempDir(), "program")
	NewWithT(t).Expect(os.WriteFile(source, []byte(arch), 0o700)).To(Succeed())
	return Image{Arch: arch, Files: []File{{Path: "/bin/program", Source: source}}}
}

func archive(t *testing.T, images ...Image) []byte {
	var out bytes.Buffer
	NewWithT(t).Expect(Layout{Dir: t.TempDir(), Compress: true}.WriteArchive(&out, reference, images...)).To(Succeed())
	return out.Bytes()
}

func digest(data []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(data))}
}

func decode[T any](g Gomega, data []byte) (value T) {
	g.Expect(json.Unmarshal(data, &value)).To(Succeed())
	return value
}

func gunzip(g Gomega, data []byte) []byte {
	r, err := gzip.NewReader(bytes.NewReader(data))
	g.Expect(err).NotTo(HaveOccurred())
	plain, err := io.ReadAll(r)
	g.Expect(err).NotTo(HaveOccurred())
	return plain
}

func untar(g Gomega, data []byte) map[string][]byte {
	files := map[string][]byte{}
	for r := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		g.Expect(err).NotTo(HaveOccurred())
		files[header.Name], err = io.ReadAll(r)
		g.Expect(err).NotTo(HaveOccurred())
	}
}
