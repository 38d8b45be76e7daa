package cluster

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nodegate/nodegate/gates"
)

// NodeChange is a node's entry in a soak history.
type NodeChange struct {
	ChangedAt time.Time `json:"t"`
}

// ReadHistory reads a soak history, by node.
func ReadHistory(ctx context.Context, store gates.HistoryStore) (history map[string]NodeChange, err error) {
	var text []byte
	err = store.Update(ctx, func(stored []byte) []byte {
		text = stored
		return nil
	})
	if err == nil && len(text) > 0 {
		err = json.Unmarshal(text, &history)
	}
	return history, err
}
