package notify

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// These URLs are only parsed.
const (
	slackWebhook = "https://hooks.slack.com/services/T0/B0/example"
	slackService = "slack://hook:AAAAAAAAA-BBBBBBBBB-cccccccccccccccccccccccc@webhook"
)

func TestSecretReadsAsPeopleSaveIt(t *testing.T) {
	for name, text := range map[string]string{
		"clean":    slackWebhook + "\n" + slackService,
		"quoted":   `"` + slackWebhook + "\"\n'" + slackService + "'\n",
		"Windows":  "\ufeff" + slackWebhook + "\r\n\r\n" + slackService + "\r\n",
		"padded":   "# on call\n\n  “" + slackWebhook + "”\t\n" + slackService + " ",
		"repeated": slackWebhook + "\n" + slackService + "\n" + slackWebhook,
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			targets, problems := parseTargets(map[string][]byte{"any-key": []byte(text)})
			g.Expect(problems).To(BeEmpty())
			g.Expect(targets).To(HaveLen(2))
			g.Expect([]string{targets[0].url, targets[1].url}).To(Equal([]string{slackWebhook, slackService}))
		})
	}
}

func TestBadLineIsNamedWithoutBeingShownAndSpoilsNoOther(t *testing.T) {
	for line, cause := range map[string]string{
		"s3cret":                 "it is not a URL",
		"https://s3cret/%zz":     "it is not a URL",
		"https:///s3cret":        "it names no host",
		"s3cret://token":         "its scheme is neither https nor a service that shoutrrr knows",
		"slack://s3cret@channel": "it is not a valid URL for the service slack",
		"slack+http://s3cret":    "shoutrrr cannot read it",
		"https://a/s3cret b":     "it contains a space; write one URL a line, and %20 for a space inside one",
	} {
		t.Run(line, func(t *testing.T) {
			g := NewWithT(t)
			targets, problems := parseTargets(map[string][]byte{"urls": []byte(slackWebhook + "\n" + line)})
			g.Expect(targets).To(HaveLen(1))
			g.Expect(problems).To(ConsistOf(MatchError("key urls, line 2 is ignored: " + cause)))
		})
	}
}

func TestEmptyAndOverlongSecretsAreReported(t *testing.T) {
	g := NewWithT(t)
	_, problems := parseTargets(map[string][]byte{"urls": []byte("\"\"\n")})
	g.Expect(problems).To(ConsistOf(MatchError("it holds no URL")))

	var many strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&many, "%s%d\n", slackWebhook, i)
	}
	targets, problems := parseTargets(map[string][]byte{"urls": []byte(many.String())})
	g.Expect(targets).To(HaveLen(maxLines))
	g.Expect(problems).To(ConsistOf(MatchError(ContainSubstring("line 21 and later lines are ignored"))))
}
