package templates

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

const (
	callTimeout = 20 * time.Second
	// callsPerRound bounds the single lookups between two publications, so
	// that the first groups do not wait for the last.
	callsPerRound   = 48
	concurrentCalls = 16

	firstRetry = 2 * time.Second
	// A failure is retried ever more slowly, up to these waits.
	slowestRetry        = time.Minute
	slowestRefusedRetry = 5 * time.Minute
	// outagePatience is how long a refresh may go unanswered before that is reported.
	outagePatience = 5 * time.Minute
)

// errPending means that a lookup has yet to be made.
var errPending = errors.New("not looked up yet")

// staleError comes with the last good answer to a lookup that now fails.
type staleError struct{ error }

func (e staleError) Unwrap() error { return e.error }

func isStale(err error) bool {
	_, stale := errors.AsType[staleError](err)
	return stale
}

// table remembers one kind of AWS lookup. Reading from it never calls AWS: it
// notes what is missing or due, for the next round to fetch.
type table[K comparable, V any] struct {
	entries map[K]*entry[V]
	// wanted is in the order of asking.
	wanted []K
}

type entry[V any] struct {
	// value is the last good answer. Its address changes only when it does.
	value *V
	err   error
	// failingSince is zero after a success. stale is set, until the next one,
	// once a failure is a refusal or has outlasted outagePatience.
	failingSince time.Time
	stale        bool
	// due is when to ask again, or zero for never.
	due     time.Time
	backoff time.Duration
	wanted  bool
	// used and tried last for one pass. A pass tries each lookup once, so that
	// it ends however slowly AWS fails.
	used, tried bool
}

func (e *entry[V]) isDue() bool { return !e.tried && !e.due.IsZero() && !e.due.After(time.Now()) }

// get returns a value, an error, or both if the error is a [staleError].
func (t *table[K, V]) get(key K) (*V, error) {
	e := t.entries[key]
	if e == nil {
		if t.entries == nil {
			t.entries = map[K]*entry[V]{}
		}
		e = &entry[V]{err: errPending, due: time.Now()}
		t.entries[key] = e
	}
	e.used = true
	if !e.wanted && e.isDue() {
		e.wanted, t.wanted = true, append(t.wanted, key)
	}
	switch {
	case e.value == nil:
		return nil, e.err
	case e.stale:
		return e.value, staleError{e.err}
	default:
		return e.value, nil
	}
}

// put stores the outcome of a lookup. Different keys may be put concurrently.
func (t *table[K, V]) put(key K, value V, due time.Time, err error) {
	e := t.entries[key]
	e.err, e.tried = err, true
	if err == nil {
		if e.value == nil || !reflect.DeepEqual(*e.value, value) {
			e.value = &value
		}
		e.due, e.backoff, e.failingSince, e.stale = due, 0, time.Time{}, false
		return
	}
	if e.failingSince.IsZero() {
		e.failingSince = time.Now()
	}
	e.stale = e.stale || cloud.IsRefused(err) || time.Since(e.failingSince) >= outagePatience
	e.backoff = min(max(2*e.backoff, firstRetry), slowestRetry)
	if cloud.IsRefused(err) {
		e.backoff = min(max(4*e.backoff, slowestRetry/4), slowestRefusedRetry)
	}
	e.due = time.Now().Add(e.backoff)
}

// take returns up to limit of the wanted keys that are still due, and forgets
// the rest, which will be asked for again.
func (t *table[K, V]) take(limit int) []K {
	var keys []K
	for _, key := range t.wanted {
		e := t.entries[key]
		if e.wanted = false; len(keys) < limit && e.isDue() {
			keys = append(keys, key)
		}
	}
	t.wanted = nil
	return keys
}

// fetchEach looks wanted keys up with one call each, and reports whether there were any.
func (t *table[K, V]) fetchEach(ctx context.Context, fetch func(context.Context, K) (V, time.Time, error)) bool {
	asked := len(t.wanted) > 0
	var calls errgroup.Group
	calls.SetLimit(concurrentCalls)
	for _, key := range t.take(callsPerRound) {
		calls.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			value, due, err := fetch(ctx, key)
			t.put(key, value, due, err)
			return nil
		})
	}
	_ = calls.Wait() // Failures are in the table.
	return asked
}

// fetchAll looks all wanted keys up at once, for good, and reports whether there were any.
func (t *table[K, V]) fetchAll(ctx context.Context, fetch func(context.Context, ...K) (map[K]V, error)) bool {
	keys := t.take(len(t.wanted))
	if len(keys) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, failure := fetch(ctx, keys...)
	for _, key := range keys {
		value, ok := found[key]
		err := failure
		if err == nil && !ok {
			err = cloud.ErrNotFound
		}
		t.put(key, value, time.Time{}, err)
	}
	return true
}

// prune ends a pass, and drops what nothing has asked for in it.
func (t *table[K, V]) prune() {
	maps.DeleteFunc(t.entries, func(_ K, e *entry[V]) bool {
		unused := !e.used
		e.used, e.tried = false, false
		return unused
	})
}

// nextDue returns the earliest of limit and the times at which lookups fall due.
func (t *table[K, V]) nextDue(limit time.Time) time.Time {
	for _, e := range t.entries {
		if !e.due.IsZero() && e.due.Before(limit) {
			limit = e.due
		}
	}
	return limit
}
