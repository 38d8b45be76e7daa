package webhook

import "testing"

func TestWhenAControlPlaneIsBehindAPlan(t *testing.T) {
	for _, tc := range []struct {
		kubelet, label string
		want           bool
	}{
		{"v1.33.4+k3s1", "v1.34.3-k3s1", true},
		{"v1.34.3+k3s1", "v1.34.3-k3s1", false},
		{"v1.34.3+k3s1", "v1.34.3-k3s2", true},
		{"v1.34.10+rke2r1", "v1.34.9-rke2r1", false},
		{"v1.34.3+k3s1", "v1.34.3", false},
		{"v1.34.3", "v1.34.3-k3s1", false},
		{"v1.34.2", "v1.34.3", true},
		{"v1.34.3", "6.8.0-45", false},
		{"v1.34.3", "noble", false},
		{"", "v1.34.3", false},
	} {
		if got := behind(tc.kubelet, tc.label); got != tc.want {
			t.Errorf("behind(%q, %q) = %v", tc.kubelet, tc.label, got)
		}
	}
}
