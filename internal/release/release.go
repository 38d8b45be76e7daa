// Package release compares Kubernetes versions as components report them, with
// the suffixes of distributions (v1.33.4+k3s2) and of pre-releases (v1.34.0-rc.1).
package release

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	releasePattern    = regexp.MustCompile(`^v?(\d+\.\d+\.\d+)(-(?:alpha|beta|rc)[.0-9]*)?(.*)$`)
	preReleaseStages  = strings.NewReplacer("alpha", "1.", "beta", "2.", "rc", "3.")
	number            = regexp.MustCompile(`\d+`)
	minorOfAnyVersion = regexp.MustCompile(`^v?1\.(\d+)`)
)

// Behind reports whether current has yet to reach target. What cannot be read
// has not, and neither has another vendor's build. An empty target asks nothing.
func Behind(current, target string) bool {
	if target == "" || current == target {
		return false
	}
	order, known := Compare(current, target)
	return !known || order < 0
}

// Compare orders current against target. The build counts only if target names
// one after a plus sign, since a suffix after a dash (-eks-5) cannot be asked for.
func Compare(current, target string) (order int, known bool) {
	have, want := releasePattern.FindStringSubmatch(current), releasePattern.FindStringSubmatch(target)
	if have == nil || want == nil {
		return 0, false
	}
	order = cmp.Or(slices.Compare(numbers(have[1]), numbers(want[1])), comparePreReleases(have[2], want[2]))
	if order != 0 || !strings.HasPrefix(want[3], "+") {
		return order, true
	}
	return compareBuilds(strings.TrimLeft(have[3], "+-"), want[3][1:])
}

// OfLabel reads a version from a label, where +k3s1 has to be spelt -k3s1.
func OfLabel(label string) string {
	parts := releasePattern.FindStringSubmatch(label)
	if parts == nil {
		return label
	}
	return parts[1] + parts[2] + strings.Replace(parts[3], "-", "+", 1)
}

// WithoutBuild drops a suffix such as +k3s1.
func WithoutBuild(version string) string {
	version, _, _ = strings.Cut(version, "+")
	return version
}

// Minor gives 34 for v1.34.3 or v1.34, and 0 for what is no version.
func Minor(version string) int {
	if match := minorOfAnyVersion.FindStringSubmatch(version); match != nil {
		return numbers(match[1])[0]
	}
	return 0
}

func comparePreReleases(a, b string) int {
	if a == "" || b == "" {
		// The release itself comes last.
		return cmp.Compare(len(b), len(a))
	}
	return slices.Compare(numbers(preReleaseStages.Replace(a)), numbers(preReleaseStages.Replace(b)))
}

// compareBuilds lets have go on where want ends, as the image tag rke2r1-build20250814 does.
func compareBuilds(have, want string) (order int, known bool) {
	if !strings.HasPrefix(number.ReplaceAllString(have, "#"), number.ReplaceAllString(want, "#")) {
		return 0, false
	}
	haves, wants := numbers(have), numbers(want)
	return slices.Compare(haves[:min(len(haves), len(wants))], wants), true
}

func numbers(text string) []int {
	var all []int
	for _, digits := range number.FindAllString(text, -1) {
		n, _ := strconv.Atoi(digits) // Too large a number reads as the largest.
		all = append(all, n)
	}
	return all
}
