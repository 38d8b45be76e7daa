package webhookconfig

import (
	"fmt"
	"strconv"
	"time"
)

const (
	// rereadAnnotation holds the generation that the API servers were last made to read again.
	rereadAnnotation = "nodegate.dev/reread-generation"
	// quiet is how long a configuration must have been left alone for a write to race with no other.
	quiet = 2 * time.Second
)

// rereadPatch is nil unless the webhooks have changed and then been left alone. Of two writes that come close
// together, an API server now and then goes by the first until there is a third: it caches what it read by name,
// and may do so just after the second has emptied that cache. It would call an old path, or trust an old CA.
func (c *configuration) rereadPatch(now time.Time) []byte {
	if c == nil || now.Sub(c.seenAt) < quiet {
		return nil
	}
	generation := strconv.FormatInt(c.Generation, 10)
	if c.Annotations[rereadAnnotation] == generation {
		return nil
	}
	return fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, rereadAnnotation, generation)
}
