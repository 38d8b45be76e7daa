package release

import "testing"

func TestBehind(t *testing.T) {
	for _, c := range []struct {
		current, target string
		behind          bool
	}{
		{"v1.33.10+k3s1", "v1.34.3+k3s1", true},
		{"v1.34.10", "v1.34.9", false},
		{"v1.34.3-eks-5", "v1.34.3", false},
		{"v1.34.3+k3s1", "1.34.3", false},
		{"v1.33.4+k3s1", "v1.33.4+k3s2", true},
		{"v1.33.4+k3s2", "v1.33.4+k3s10", true},
		{"v1.33.4+k3s10", "v1.33.4+k3s2", false},
		{"v1.33.4", "v1.33.4+k3s1", true},
		{"v1.33.4+rke2r9", "v1.33.4+k3s1", true},
		{"v1.33.4-rke2r1-build20250814", "v1.33.4+rke2r2", true},
		{"v1.33.4-rke2r2-build20250901", "v1.33.4+rke2r2", false},
		{"v1.34.0-rc.1", "v1.34.0", true},
		{"v1.34.0-rc1+k3s1", "v1.34.0+k3s1", true},
		{"v1.34.0-beta.2", "v1.34.0-rc.1", true},
		{"v1.34.0", "v1.34.0-rc.1", false},
		{"", "v1.34.3", true},
		{"latest", "v1.34.3", true},
		{"", "", false},
	} {
		if got := Behind(c.current, c.target); got != c.behind {
			t.Errorf("Behind(%q, %q) is %t", c.current, c.target, got)
		}
	}
}

func TestMinor(t *testing.T) {
	for version, want := range map[string]int{"v1.34.3+k3s1": 34, "v1.33": 33, "1.9.0": 9, "": 0, "latest": 0} {
		if got := Minor(version); got != want {
			t.Errorf("Minor(%q) is %d", version, got)
		}
	}
}

func FuzzCompare(f *testing.F) {
	f.Add("v1.34.0-rc.1", "v1.34.0")
	f.Add("v1.33.4-rke2r1-build20250814", "v1.33.4+rke2r2")
	f.Fuzz(func(t *testing.T, a, b string) {
		if order, _ := Compare(a, a); order != 0 {
			t.Errorf("%q differs from itself", a)
		}
		forth, _ := Compare(WithoutBuild(a), WithoutBuild(b))
		if back, _ := Compare(WithoutBuild(b), WithoutBuild(a)); forth != -back {
			t.Errorf("%q against %q is %d, and the other way round %d", a, b, forth, back)
		}
		if _, known := Compare(a, b); !known && b != "" && a != b && !Behind(a, b) {
			t.Errorf("%q cannot be compared, and passes for %q", a, b)
		}
	})
}
