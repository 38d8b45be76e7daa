package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	corev1 "k8s.io/api/core/v1"
)

func FuzzTerminationMessage(f *testing.F) {
	f.Add(`{"output": "done\u001b[2J\r\n", "log": "/var/log/a"}`)
	f.Add("plain \u202etext\x9b\nand more")
	f.Fuzz(func(t *testing.T, message string) {
		ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: message}}
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "work", State: ended}}}}
		output := terminationReport(pod, "work").Output
		if !json.Valid([]byte(message)) && output != message {
			t.Errorf("plain text became %q", output)
		}
		isUnsafe := func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
		if shown := printableLines(output); strings.ContainsFunc(shown, isUnsafe) || strings.Count(shown, "\n") != strings.Count(output, "\n") {
			t.Errorf("%q is shown as %q", output, shown)
		}
	})
}
