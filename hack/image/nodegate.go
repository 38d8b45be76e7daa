package image

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

const (
	binaryPath   = "/usr/local/bin/nodegate"
	caBundlePath = "/etc/ssl/certs/ca-certificates.crt"
)

// caBundles are where Debian, Fedora, openSUSE and macOS keep their trusted certificates.
var caBundles = []string{caBundlePath, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// BuildNodegate compiles the static Linux binary to the path binary and describes the image that holds it.
// The working directory must be inside the module.
func BuildNodegate(ctx context.Context, binary, version, arch string) (Image, error) {
	bundle, err := findCABundle()
	if err != nil {
		return Image{}, err
	}
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", linkerFlags(version),
		"-o", binary, "github.com/nodegate/nodegate/cmd/nodegate")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if out, err := build.CombinedOutput(); err != nil {
		return Image{}, fmt.Errorf("building nodegate for %s: %w\n%s", arch, err, out)
	}
	return nodegate(binary, bundle, version, arch), nil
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
				"org.opencontainers.image.source":   "https://github.com/nodegate/nodegate",
				"org.opencontainers.image.version":  version,
			},
		},
	}
}

// findCABundle honours SSL_CERT_FILE, so that a release need not carry the private authorities of the machine that builds it.
func findCABundle() (string, error) {
	candidates := caBundles
	if named := os.Getenv("SSL_CERT_FILE"); named != "" {
		candidates = []string{named}
	}
	for _, path := range candidates {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("no CA certificates at %s: name a bundle in SSL_CERT_FILE", strings.Join(candidates, ", "))
}
