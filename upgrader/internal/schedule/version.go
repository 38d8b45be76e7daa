package schedule

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// Version is a release of Kubernetes 1. The zero value means none.
type Version struct{ Minor, Patch uint }

// parseVersion reads a version as components report it, and drops any suffix.
func parseVersion(text string) (Version, error) {
	parsed, err := version.ParseGeneric(text)
	if err != nil || parsed.Major() != 1 || parsed.Minor() == 0 {
		return Version{}, fmt.Errorf("%q is not a Kubernetes version", text)
	}
	return Version{Minor: parsed.Minor(), Patch: parsed.Patch()}, nil
}

// String gives a version such as v1.34.3, or nothing for the zero value.
func (v Version) String() string {
	if v == (Version{}) {
		return ""
	}
	return fmt.Sprintf("v1.%d.%d", v.Minor, v.Patch)
}

func (v Version) compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Minor, other.Minor), cmp.Compare(v.Patch, other.Patch))
}
