package image

import (
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// SourceLabel names an image's project. GitHub's registry links the image to the repository that it finds there.
const SourceLabel = "org.opencontainers.image.source"

const (
	binaryPath   = "/usr/local/bin/nodegate"
	caBundlePath = "/etc/ssl/certs/ca-certificates.crt"
)

// BuildNodegate compiles the static Linux binary to the path binary and describes the image that holds it.
// The working directory must be inside the module.
func BuildNodegate(ctx context.Context, binary, version, arch string) (Image, error) {
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", linkerFlags(version),
		"-o", binary, "github.com/nodegate/nodegate/cmd/nodegate")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if out, err := build.CombinedOutput(); err != nil {
		return Image{}, fmt.Errorf("building nodegate for %s: %w\n%s", arch, err, out)
	}
	return nodegate(binary, binary+".crt", version, arch), os.WriteFile(binary+".crt", publicRoots(), 0o644)
}

// publicRoots come from a pinned module, since the build machine's may hold private authorities.
func publicRoots() (bundled []byte) {
	for root := range bundle.Roots() {
		// A file cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			bundled = append(bundled, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return bundled
}

func linkerFlags(version string) string {
	return "-s -w -X github.com/nodegate/nodegate/internal/cli.version=" + version
}

func nodegate(binary, caBundle, version, arch string) Image {
	return Image{
		Arch:  arch,
		Files: []File{{Path: caBundlePath, Source: caBundle}, {Path: binaryPath, Source: binary}},
		Config: Config{
			User:       "65532:65532",
			Env:        []string{DefaultPath},
			Entrypoint: []string{binaryPath},
			Labels: map[string]string{
				"org.opencontainers.image.licenses": "Apache-2.0",
				SourceLabel:                         "https://github.com/nodegate/nodegate",
				"org.opencontainers.image.version":  version,
			},
		},
	}
}
