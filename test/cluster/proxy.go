package cluster

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	"k8s.io/client-go/rest"
)

// Send is a function as an [http.RoundTripper].
type Send func(*http.Request) (*http.Response, error)

// RoundTrip calls the function.
func (s Send) RoundTrip(request *http.Request) (*http.Response, error) { return s(request) }

// Interceptor sees each request on its way to a server, and may send it on or answer in the server's stead.
type Interceptor func(*http.Request, Send) (*http.Response, error)

// Intercept returns a copy of config whose requests pass through the interceptor.
func Intercept(config *rest.Config, interceptor Interceptor) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return Send(func(request *http.Request) (*http.Response, error) { return interceptor(request, next.RoundTrip) })
	})
	return config
}

// StartProxy is [Intercept] for other processes. It serves plain HTTP on loopback, with config's credentials.
func StartProxy(config *rest.Config, interceptor Interceptor) (*httptest.Server, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(Intercept(config, interceptor))
	if err != nil {
		return nil, err
	}
	return httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(target) },
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		// A broken connection, unlike a 502, leaves open whether a write was stored.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}), nil
}
