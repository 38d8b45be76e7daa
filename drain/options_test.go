package drain_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodegate/nodegate/drain"
)

func TestActionsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"wait":           "[wait]",
		"Surge , DELETE": "[surge delete]",
		"surge,wait":     "[surge wait]",
		"":               `unknown action "": use wait, surge or delete`,
		"surge;delete":   `unknown action "surge;delete": use wait, surge or delete`,
		"surge,surge":    `action "surge" is listed twice`,
		"delete,surge":   `"surge" would never be tried after "delete"`,
		"wait,delete":    `"delete" would never be tried after "wait"`,
	} {
		actions, err := drain.ParseActions(text)
		got := fmt.Sprint(actions)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestBadOptionsAreRefusedBeforeAnyRequest(t *testing.T) {
	for want, opts := range map[string]drain.Options{
		`unknown action "force"`: {OnBlocked: []drain.Action{"force"}},
		"is negative":            {GracePeriod: new(-time.Second)},
	} {
		client := fake.NewClientset()
		if _, err := drain.Run(t.Context(), client, "n1", opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if len(client.Actions()) > 0 {
			t.Errorf("made requests: %v", client.Actions())
		}
	}
}

func FuzzActions(f *testing.F) {
	for _, text := range []string{"wait", "Surge , DELETE", "delete,surge", "surge,,"} {
		f.Add(text)
	}
	sensible := []string{"[wait]", "[surge]", "[delete]", "[surge wait]", "[surge delete]"}
	f.Fuzz(func(t *testing.T, text string) {
		if actions, err := drain.ParseActions(text); (err == nil) != slices.Contains(sensible, fmt.Sprint(actions)) {
			t.Errorf("got %v, %v", actions, err)
		}
	})
}
