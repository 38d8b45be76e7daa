package prometheus

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	// maxAnswer bounds a response's body. It holds about 100,000 alerts.
	maxAnswer = 32 << 20
	// maxEntry bounds what is held in memory at once: one alert, sample or silence.
	maxEntry = 2 << 20
)

var (
	errAnswerTooLarge = fmt.Errorf("the answer is larger than the limit of %d MiB", maxAnswer>>20)
	errEntryTooLarge  = fmt.Errorf("one entry of the answer is larger than the limit of %d MiB", maxEntry>>20)
	errMalformed      = errors.New("malformed")
)

// stream reads JSON an entry at a time, so that memory does not follow the size of an answer.
type stream struct {
	decoder *json.Decoder
	body    io.Reader
	read    int64
	// broken is why the body could not be read, as opposed to being malformed.
	broken error
}

func newStream(body io.Reader) *stream {
	s := &stream{body: body}
	s.decoder = json.NewDecoder(s)
	return s
}

// Read is the decoder's, which calls it only when it lacks the end of an entry.
func (s *stream) Read(p []byte) (int, error) {
	if s.read-s.decoder.InputOffset() > maxEntry {
		s.broken = errEntryTooLarge
		return 0, s.broken
	}
	n, err := s.body.Read(p)
	s.read += int64(n)
	if s.read > maxAnswer {
		n, err = 0, errAnswerTooLarge
	}
	if !errors.Is(err, io.EOF) {
		s.broken = err
	}
	return n, err
}

// fields says how to read an object's members, by name.
type fields map[string]func() error

// object skips the members that it has no reader for.
func (s *stream) object(readers fields) error {
	return s.each('{', func() error {
		name, err := s.decoder.Token()
		if err != nil {
			return err
		}
		if name, _ := name.(string); readers[name] != nil {
			return readers[name]()
		}
		return s.decoder.Decode(&json.RawMessage{})
	})
}

// list returns a reader that calls element for each entry of an array.
func (s *stream) list(element func() error) func() error {
	return func() error { return s.each('[', element) }
}

// listOrNull is list for the arrays that a server writes as null when they are empty.
func (s *stream) listOrNull(element func() error) func() error {
	return func() error {
		if err := s.each('[', element); !errors.Is(err, errNull) {
			return err
		}
		return nil
	}
}

var errNull = fmt.Errorf("%w: null", errMalformed)

func (s *stream) each(opening json.Delim, member func() error) error {
	switch token, err := s.decoder.Token(); {
	case err != nil:
		return err
	case token == nil:
		return errNull
	case token != opening:
		return errMalformed
	}
	for s.decoder.More() {
		if err := member(); errors.Is(err, errNull) {
			return errMalformed
		} else if err != nil {
			return err
		}
	}
	_, err := s.decoder.Token()
	return err
}

// into returns a reader of one value.
func into[T any](s *stream, target *T) func() error {
	return func() error { return s.decoder.Decode(target) }
}
