package notify

import (
	"context"
	"errors"
	"fmt"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

// maxOpenCalls bounds the calls left behind by a receiver that hangs, since shoutrrr cannot cancel one.
const maxOpenCalls = 8

// service sends through shoutrrr.
type service struct {
	types.Service
	openCalls chan struct{}
}

func newService(url string) (*service, error) {
	s := &service{openCalls: make(chan struct{}, maxOpenCalls)}
	err := withoutPanic(func() (err error) {
		s.Service, err = new(router.ServiceRouter).Locate(url)
		return err
	})
	switch {
	case errors.Is(err, router.ErrUnknownService):
		return nil, errors.New("its scheme is neither https nor a service that shoutrrr knows")
	case err != nil && s.Service != nil:
		return nil, fmt.Errorf("it is not a valid URL for the service %s", s.GetID())
	case err != nil:
		return nil, errors.New("shoutrrr cannot read it")
	}
	return s, nil
}

func (s *service) send(ctx context.Context, text string) error {
	select {
	case s.openCalls <- struct{}{}:
	default:
		return errors.New("the receiver has not answered earlier messages")
	}
	asText := plainText
	if s.GetID() == "slack" {
		asText = slackText
	}
	result := make(chan error, 1)
	go func() {
		defer func() { <-s.openCalls }()
		result <- withoutPanic(func() error { return s.Send(asText(text), &types.Params{}) })
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("waiting for the receiver: %w", ctx.Err())
	}
}

// withoutPanic keeps an odd URL or reply from ending the process that also serves the webhook.
func withoutPanic(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("shoutrrr panicked: %v", cause)
		}
	}()
	return call()
}
