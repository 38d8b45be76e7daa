package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/nodegate/nodegate/internal/configmap"
	"github.com/nodegate/nodegate/internal/sleep"
)

// Where the journal is stored.
const (
	Name = "nodegate-journal"
	Key  = "journal.json.gz"
)

const (
	// rest is the least time between two writes. A mere repeat waits for repeatRest.
	rest       = 2 * time.Second
	repeatRest = 30 * time.Second
	// trimEvery lets entries expire in a cluster where nothing happens.
	trimEvery    = 6 * time.Hour
	writeTimeout = 5 * time.Second
	// mostUnstored bounds the memory while writes fail.
	mostUnstored = 1000
)

// ErrNone means that no server has begun a journal in the namespace.
var ErrNone = errors.New("nodegate has recorded no history")

// Read returns the stored journal.
func Read(ctx context.Context, ref configmap.Ref) (*Journal, error) {
	ref.Name = Name
	configMap, err := ref.Get(ctx)
	if err != nil {
		return nil, err
	}
	if !configmap.Exists(configMap) {
		return nil, fmt.Errorf("%w in namespace %s", ErrNone, ref.Namespace)
	}
	journal := &Journal{}
	return journal, configmap.DecodeJSON(configMap, Key, journal)
}

// Writer collects entries in memory, and merges them into the stored journal. Each replica has one.
type Writer struct {
	value configmap.Key
	log   logr.Logger
	news  sleep.Signal

	mu sync.Mutex
	// unstored has a CompleteSince if an entry was dropped from it.
	unstored Journal
	// recent is what the last write held. A repeat of that is no news.
	recent []Entry
}

// NewWriter stores in the namespace of ref.
func NewWriter(ref configmap.Ref, log logr.Logger) *Writer {
	ref.Name = Name
	return &Writer{value: configmap.Key{Ref: ref, Key: Key}, log: log, news: sleep.NewSignal()}
}

// Record never blocks on a request.
func (w *Writer) Record(entry Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	entry = w.add(entry)
	if entry.Kind.Lasts() || !slices.ContainsFunc(w.recent, func(e Entry) bool { return e.continuedBy(&entry) }) {
		w.news.Send()
	}
}

func (w *Writer) add(entry Entry) Entry {
	entry = w.unstored.Add(entry)
	if len(w.unstored.Entries) > mostUnstored {
		// What lasts is dropped only if there is nothing else.
		i := max(0, slices.IndexFunc(w.unstored.Entries, func(e Entry) bool { return !e.Kind.Lasts() }))
		w.logEntry(&w.unstored.Entries[i])
		w.unstored.Entries, w.unstored.CompleteSince = slices.Delete(w.unstored.Entries, i, i+1), time.Now().UTC()
	}
	return entry
}

// Run stores until the context ends, and once more then.
func (w *Writer) Run(ctx context.Context) error {
	var wroteAt time.Time
	failing := false
	for stopping := false; ; {
		if batch := w.take(); len(batch.Entries) > 0 || !stopping && time.Since(wroteAt) > trimEvery {
			err := w.store(ctx, &batch)
			if err == nil {
				wroteAt = time.Now()
			} else if w.giveBack(&batch, stopping); !failing {
				w.log.Error(err, "Cannot store the history; will keep trying")
			}
			failing = err != nil
			_ = sleep.For(ctx, rest)
		}
		if stopping {
			return nil
		}
		stopping = ctx.Err() != nil || !failing && sleep.Until(ctx, w.news, repeatRest) != nil
	}
}

func (w *Writer) take() Journal {
	w.mu.Lock()
	defer w.mu.Unlock()
	batch := w.unstored
	if w.unstored = (Journal{}); len(batch.Entries) > 0 {
		w.recent = batch.Entries
	}
	return batch
}

// giveBack puts a batch before what has come since. After the last try, the log is all that is left.
func (w *Writer) giveBack(batch *Journal, isLastTry bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	newer := w.unstored
	w.unstored = Journal{CompleteSince: later(batch.CompleteSince, newer.CompleteSince), Entries: slices.Clone(batch.Entries)}
	for _, entry := range newer.Entries {
		w.add(entry)
	}
	for i := 0; isLastTry && i < len(w.unstored.Entries); i++ {
		w.logEntry(&w.unstored.Entries[i])
	}
}

func (w *Writer) store(ctx context.Context, batch *Journal) error {
	// A write that a shutdown cuts short may be stored all the same, and its repeats would be counted twice.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	var merged []Entry
	err := w.value.Update(ctx, func(stored []byte) []byte {
		var journal Journal
		if len(stored) > 0 && json.Unmarshal(stored, &journal) != nil {
			w.log.Info("Starting a damaged history afresh")
			journal = Journal{}
		}
		merged = nil
		for _, entry := range batch.Entries {
			merged = append(merged, journal.Add(entry))
		}
		journal.Trim(time.Now().UTC())
		journal.CompleteSince = later(journal.CompleteSince, batch.CompleteSince)
		text, _ := json.Marshal(journal) // Its fields all have a JSON form.
		return text
	})
	for i := 0; err == nil && i < len(merged); i++ {
		w.logEntry(&merged[i])
	}
	return err
}

func (w *Writer) logEntry(entry *Entry) {
	text, _ := json.Marshal(entry) // Its fields all have a JSON form.
	w.log.Info("History", "entry", string(text))
}
