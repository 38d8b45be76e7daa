package notify

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestNothingIsSetUpWithoutASecret(t *testing.T) {
	g := NewWithT(t)
	n, err := Setup(nil, "nodegate", "")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(func() { n.Send("lost") }).NotTo(Panic())
}

func TestEveryReceiverGetsEveryMessageInOrder(t *testing.T) {
	g := NewWithT(t)
	slack, slackGot := newMock(t, nil)
	generic, genericGot := newMock(t, nil)
	n, _ := newLoggedNotifier(quickPacing)
	n.Send("before the Secret is read")
	useURLs(t, n, slack, "generic+"+generic)
	n.Send("after")
	n.flush(time.Minute)
	g.Expect(slackGot.all()).To(Equal([]string{`{"text":"before the Secret is read"}`, `{"text":"after"}`}))
	g.Expect(genericGot.all()).To(Equal([]string{"before the Secret is read", "after"}))
}

func TestReloadMovesMessagesToTheNewReceiver(t *testing.T) {
	g := NewWithT(t)
	old, oldGot := newMock(t, nil)
	replacement, replacementGot := newMock(t, nil)
	n, _ := newLoggedNotifier(quickPacing)
	useURLs(t, n, old)
	useURLs(t, n, replacement)
	n.Send("hello")
	n.flush(time.Minute)
	g.Expect(replacementGot.all()).To(HaveLen(1))
	g.Expect(oldGot.all()).To(BeEmpty())
}

func TestReceiverThatHangsHoldsNobodyAndKeepsTheNewestMessages(t *testing.T) {
	g := NewWithT(t)
	wake := make(chan struct{})
	hung, hungGot := newMock(t, func(int, http.ResponseWriter, *http.Request) { <-wake })
	well, wellGot := newMock(t, nil)
	n, _ := newLoggedNotifier(quickPacing)
	useURLs(t, n, "generic+"+hung, "generic+"+well)
	n.Send("first")
	g.Eventually(hungGot.all).Should(HaveLen(1))
	for i := range 3 * queueLength {
		n.Send(strconv.Itoa(i))
	}
	last := strconv.Itoa(3*queueLength - 1)
	g.Eventually(wellGot.all).Should(ContainElement(last))
	close(wake)
	n.flush(time.Minute)
	g.Expect(hungGot.all()).To(And(HaveLen(1+queueLength), ContainElement(last)))
}

func TestCallsThatNeverReturnAreBounded(t *testing.T) {
	g := NewWithT(t)
	hung, got := newMock(t, func(int, http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	n, log := newLoggedNotifier(pacing{timeout: time.Millisecond})
	useURLs(t, n, "generic+"+hung)
	for range 3 * maxOpenCalls {
		n.Send("hello")
	}
	n.flush(time.Minute)
	g.Expect(log.all()).To(HaveLen(3 * maxOpenCalls))
	g.Eventually(got.all).Should(HaveLen(maxOpenCalls))
}

func TestOnlyFailuresThatMayPassAreRetried(t *testing.T) {
	for status, attempts := range map[int]int{200: 1, 302: 1, 400: 1, 403: 1, 404: 1, 410: 1, 408: 3, 429: 3, 500: 3, 503: 3} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			g := NewWithT(t)
			url, got := newMock(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", "/login")
				w.WriteHeader(status)
			})
			n, log := newLoggedNotifier(quickPacing)
			useURLs(t, n, url)
			n.Send("hello")
			n.flush(time.Minute)
			g.Expect(got.all()).To(HaveLen(attempts))
			if status == http.StatusOK {
				g.Expect(log.all()).To(BeEmpty())
			} else {
				g.Expect(log.all()).To(ConsistOf(ContainSubstring(http.StatusText(status))))
			}
		})
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	g := NewWithT(t)
	url, got := newMock(t, func(n int, w http.ResponseWriter, _ *http.Request) {
		if n == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	n, log := newLoggedNotifier(quickPacing)
	useURLs(t, n, url)
	began := time.Now()
	n.Send("hello")
	n.flush(time.Minute)
	g.Expect(got.all()).To(HaveLen(2))
	g.Expect(time.Since(began)).To(BeNumerically(">=", time.Second))
	g.Expect(log.all()).To(BeEmpty())
}

func TestLogNamesTheReceiverAndTheCauseButNoPartOfTheURL(t *testing.T) {
	g := NewWithT(t)
	echo, _ := newMock(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, "channel_not_found ", r.URL.Path)
	})
	hangUp, _ := newMock(t, func(int, http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	n, log := newLoggedNotifier(quickPacing)
	useURLs(t, n, echo+"/services/s3cret", hangUp+"/s3cret?token=s3cret", "generic+"+hangUp+"/s3cret")
	n.Send("hello")
	n.flush(time.Minute)
	g.Expect(log.all()).To(HaveLen(3))
	g.Expect(log.all()).To(ContainElement(And(ContainSubstring("key urls, line 1"), ContainSubstring("channel_not_found"))))
	g.Expect(strings.Join(log.all(), "\n")).NotTo(ContainSubstring("s3cret"))
}
