package webhookconfig

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEachGenerationIsRereadOnceItHasBeenLeftAlone(t *testing.T) {
	const seventh = `{"metadata":{"annotations":{"nodegate.dev/reread-generation":"7"}}}`
	now := time.Now()
	for _, c := range []struct {
		name, reread string
		alone        time.Duration
		want         string
	}{
		{"just written", "6", quiet / 2, ""},
		{"left alone", "6", quiet, seventh},
		{"just installed", "", quiet, seventh},
		{"restored from a backup", "90", quiet, seventh},
		{"read again already", "7", time.Hour, ""},
	} {
		stored := &configuration{
			ObjectMeta: metav1.ObjectMeta{Generation: 7, Annotations: map[string]string{rereadAnnotation: c.reread}},
			seenAt:     now.Add(-c.alone),
		}
		if got := string(stored.rereadPatch(now)); got != c.want {
			t.Errorf("%s: the patch is %q", c.name, got)
		}
	}
}
