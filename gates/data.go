package gates

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/gates/internal/obstacle"
	"github.com/nodegate/nodegate/internal/words"
)

// data is one gate's summary of the cluster. Neither its size nor the cost of a decision follows the cluster's.
type data struct {
	// Hash is that of the settings which it was read for.
	Hash string    `json:"spec,omitempty"`
	At   time.Time `json:"at,omitzero"`
	// Error makes the gate unknown.
	Error string `json:"error,omitempty"`
	// Summary is evidence that does not depend on the target.
	Summary   string       `json:"summary,omitempty"`
	Obstacles obstacle.Set `json:"obstacles,omitzero"`
	// Subjects counts the obstacles again, by the node or workload that each is about.
	Subjects obstacle.Set `json:"subjects,omitzero"`

	// detail is what else the kind needs, as a JSON object of its own type.
	detail json.RawMessage
}

func unreadable(format string, args ...any) data {
	return data{Error: words.Line(fmt.Sprintf(format, args...), maxEvidence)}
}

func (d data) with(detail any) data {
	d.detail, _ = json.Marshal(detail) //nolint:errchkjson // A detail is plain data.
	return d
}

func detailOf[T any](d *data) (detail T) {
	_ = json.Unmarshal(d.detail, &detail) // The hash has shown that the same kind wrote it.
	return detail
}

// commonData is data without its JSON methods.
type commonData data

// MarshalJSON puts the detail's fields beside the others.
func (d data) MarshalJSON() ([]byte, error) {
	common, err := json.Marshal(commonData(d))
	if err != nil || d.detail == nil {
		return common, err
	}
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(d.detail, &fields), json.Unmarshal(common, &fields)); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func (d *data) UnmarshalJSON(text []byte) error {
	d.detail = bytes.Clone(text)
	return json.Unmarshal(text, (*commonData)(d))
}
