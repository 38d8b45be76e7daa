package faults_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/nodegate/nodegate/test/cluster"
)

// moment is on which side of a write a fault falls.
type moment string

const (
	before moment = "before"
	after  moment = "after"
)

// fate is what becomes of a held request or reply.
type fate int

const (
	delivered fate = iota
	dropped
)

// runsBusiness leaves out Leases, Events, conditions and what else a replica writes with no run to work on.
var runsBusiness = regexp.MustCompile(`/(clusterupgrades|noderequests|pods|jobs|scale|nodegate-slots)(/|$)|/nodes/[^/]+$`)

var errDropped = errors.New("dropped on purpose")

// trap stops one write and holds it until it is told its fate.
type trap struct {
	moment moment
	// spare is how many writes succeed first.
	spare  int
	caught chan string
	fate   chan fate
	// sequel, if it is set before the fate is told, runs once the write is over and before nodegate learns of that.
	sequel func()
}

func (t *trap) finish() {
	if t != nil && t.sequel != nil {
		t.sequel()
	}
}

// lets holds the write until its fate is told. A nil trap holds nothing.
func (t *trap) lets(request *http.Request) bool {
	if t == nil {
		return true
	}
	t.caught <- request.Method + " " + request.URL.Path
	return <-t.fate == delivered
}

// proxy stands between nodegate and a server.
type proxy struct {
	*httptest.Server

	// requests counts all that have begun, and writes those of a run that have succeeded.
	requests, writes atomic.Int64
	severed          atomic.Bool

	mutex sync.Mutex
	trap  *trap
}

func newProxy(server *rest.Config) *proxy {
	p := &proxy{}
	var err error
	p.Server, err = cluster.StartProxy(server, p.intercept)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		p.sever()
		p.Close()
	})
	return p
}

func (p *proxy) intercept(request *http.Request, send cluster.Send) (*http.Response, error) {
	p.requests.Add(1)
	isWrite := request.Method != http.MethodGet && runsBusiness.MatchString(request.URL.Path) && !request.URL.Query().Has("dryRun")
	if p.severed.Load() {
		return nil, errDropped
	}
	if !isWrite {
		return send(request)
	}
	early := p.spring(before)
	defer early.finish()
	if !early.lets(request) {
		return nil, errDropped
	}
	response, err := send(request)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return response, err
	}
	p.writes.Add(1)
	late := p.spring(after)
	defer late.finish()
	if !late.lets(request) {
		return nil, errors.Join(errDropped, response.Body.Close())
	}
	return response, nil
}

func (p *proxy) spring(now moment) *trap {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch set := p.trap; {
	case set == nil:
	case set.spare == 0 && set.moment == now:
		p.trap = nil
		return set
	case set.spare > 0 && now == after:
		set.spare--
	}
	return nil
}

func (p *proxy) arm(at moment, spare int) *trap {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.trap = &trap{moment: at, spare: spare, caught: make(chan string, 1), fate: make(chan fate, 1)}
	return p.trap
}

func (p *proxy) disarm() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.trap = nil
}

// sever breaks every connection, and all new ones until restore.
func (p *proxy) sever() {
	p.severed.Store(true)
	p.CloseClientConnections()
}

func (p *proxy) restore() { p.severed.Store(false) }

// awaitRequests returns once so many more have begun.
func (p *proxy) awaitRequests(count int64) {
	GinkgoHelper()
	Eventually(p.requests.Load).Should(BeNumerically(">=", p.requests.Load()+count))
}
