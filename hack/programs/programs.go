// Package programs fetches and caches the programs that the test clusters run.
//
// A package comes from the first of these that has it: the directory named by
// $NODEGATE_PROGRAMS, the cache, conda-forge (through micromamba), the Go tools
// pinned in hack/tools, Debian (through apt-get download, which needs no root),
// and its makers' release downloads, or their copy under $NODEGATE_MIRROR.
package programs

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// Package is a set of commands that are fetched together.
type Package struct {
	Name, Version string
	Commands      []string

	megabytes int  // rough size of the download
	usual     bool // a command of this name with no version beside it means this package
	linuxOnly bool // its makers publish it for no other system
	goTool    goTool
	conda     string
	debian    string // the package that has the commands in /usr/bin
	releases  []release
}

// goTool is the main package of each command, and the module under hack/tools that pins them.
// With no module, they are built with the dependencies that their makers chose.
type goTool struct {
	module  string
	mains   []string
	ldflags string
}

// release is one download: a command itself, or a tar.gz archive that holds it.
type release struct{ command, url, checksumURL string }

// The packages of which the tests use one version, and the two Helms.
var (
	Etcd          = tool("etcd", "3.6.15", 40, "etcd", "go.etcd.io/etcd/server/v3")
	Etcdutl       = tool("etcdutl", "3.6.15", 5, "etcd", "go.etcd.io/etcd/etcdutl/v3")
	Kwok          = tool("kwok", "0.8.0", 60, ".", "sigs.k8s.io/kwok/cmd/kwok")
	ControllerGen = tool("controller-gen", "0.23.0", 20, ".", "sigs.k8s.io/controller-tools/cmd/controller-gen")
	Alertmanager  = tool("alertmanager", "0.28.1", 50, "alertmanager", "github.com/prometheus/alertmanager/cmd/alertmanager")
	Helm3         = helm("3.19.0", true)
	Helm4         = helm("4.2.0", false)

	// Etcd37 is the minor that kubeadm runs from Kubernetes 1.37.
	Etcd37 = Package{Name: "etcd", Version: "3.7.4", Commands: []string{"etcd"}, megabytes: 40, goTool: goTool{module: "etcd-3.7", mains: Etcd.goTool.mains}}

	GolangciLint = Package{
		Name: "golangci-lint", Version: "2.12.2", Commands: []string{"golangci-lint"}, megabytes: 100, usual: true,
		conda: "golangci-lint", goTool: goTool{mains: []string{"github.com/golangci/golangci-lint/v2/cmd/golangci-lint"}},
	}
	Prometheus = Package{
		Name: "prometheus", Version: "2.34.0", Commands: []string{"prometheus"}, megabytes: 75, usual: true,
		conda: "prometheus", releases: prometheusRelease("2.34.0", "prometheus"),
	}
	// Promtool is not in conda-forge. From Debian, it has the system's version.
	Promtool = Package{
		Name: "promtool", Version: "2.42.0", Commands: []string{"promtool"}, megabytes: 85, usual: true,
		debian: "prometheus", releases: prometheusRelease("2.42.0", "promtool"),
	}
	// CoreDNS is the only version in conda-forge.
	CoreDNS = Package{
		Name: "coredns", Version: "1.8.4", Commands: []string{"coredns"}, megabytes: 15, usual: true,
		conda: "coredns", releases: coreDNSRelease("1.8.4"),
	}
	// VictoriaMetrics comes from Debian alone, at the system's version.
	VictoriaMetrics = Package{
		Name: "victoria-metrics", Version: "1.79.5", Commands: []string{"victoria-metrics", "vmalert"}, megabytes: 40, usual: true,
		debian: "victoria-metrics",
	}
)

// The packages that only a release and its rehearsal need.
var (
	GoReleaser = Package{
		Name: "goreleaser", Version: "2.11.2", Commands: []string{"goreleaser"}, megabytes: 25, usual: true,
		conda: "goreleaser", releases: unameRelease("goreleaser/goreleaser", "2.11.2", "goreleaser"),
	}
	Syft = Package{
		Name: "syft", Version: "1.44.0", Commands: []string{"syft"}, megabytes: 50, usual: true,
		conda: "syft", releases: syftRelease("1.44.0"),
	}
	Crane = Package{
		Name: "crane", Version: "0.21.6", Commands: []string{"crane"}, megabytes: 20, usual: true,
		conda: "crane", releases: unameRelease("google/go-containerregistry", "0.21.6", "crane"),
	}
	Krew = tool("krew", "0.4.3", 15, "krew", "sigs.k8s.io/krew/cmd/krew")
)

func (p Package) String() string { return p.Name + "-" + p.Version }

func helm(version string, usual bool) Package {
	url := fmt.Sprintf("https://get.helm.sh/helm-v%s-%s-%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
	return Package{
		Name: "helm", Version: version, Commands: []string{"helm"}, megabytes: 20, usual: usual,
		conda: "kubernetes-helm", releases: []release{{"helm", url, url + ".sha256sum"}},
	}
}

func prometheusRelease(version, command string) []release {
	base := fmt.Sprintf("https://github.com/prometheus/prometheus/releases/download/v%s/", version)
	archive := fmt.Sprintf("prometheus-%s.%s-%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
	return []release{{command, base + archive, base + "sha256sums.txt"}}
}

func coreDNSRelease(version string) []release {
	url := fmt.Sprintf("https://github.com/coredns/coredns/releases/download/v%s/coredns_%[1]s_%s_%s.tgz", version, runtime.GOOS, runtime.GOARCH)
	return []release{{"coredns", url, url + ".sha256"}}
}

func syftRelease(version string) []release {
	base := fmt.Sprintf("https://github.com/anchore/syft/releases/download/v%s/syft_%[1]s_", version)
	return []release{{"syft", base + runtime.GOOS + "_" + runtime.GOARCH + ".tar.gz", base + "checksums.txt"}}
}

// unameRelease is a GitHub release whose archives spell the platform as in Linux_x86_64.
func unameRelease(repository, version, command string) []release {
	base := fmt.Sprintf("https://github.com/%s/releases/download/v%s/", repository, version)
	platform := strings.NewReplacer("linux", "Linux", "darwin", "Darwin", "amd64", "x86_64").Replace(runtime.GOOS + "_" + runtime.GOARCH)
	return []release{{command, base + path.Base(repository) + "_" + platform + ".tar.gz", base + "checksums.txt"}}
}

func tool(name, version string, megabytes int, module, main string) Package {
	return Package{Name: name, Version: version, Commands: []string{name}, megabytes: megabytes, usual: true, goTool: goTool{module: module, mains: []string{main}}}
}
