// Package batch lets many goroutines share one read.
//
// Every answer comes from a read that began after it was asked for, so it is as
// fresh as a read of one's own. Nothing is cached.
package batch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warmscaler/warmscaler/internal/pause"
)

// Reader makes one read at a time, for all the keys asked for since the last.
type Reader[K comparable, V any] struct {
	read func(context.Context, []K) (map[K]V, error)
	gap  time.Duration

	// turn is held by the caller that reads for the others, and guards lastRead.
	turn     chan struct{}
	lastRead time.Time

	mu   sync.Mutex
	next *round[K, V]
}

type round[K comparable, V any] struct {
	keys map[K]struct{}

	done   chan struct{}
	values map[K]V
	err    error
}

// NewReader returns a Reader whose reads start at least gap apart.
func NewReader[K comparable, V any](gap time.Duration, read func(context.Context, []K) (map[K]V, error)) *Reader[K, V] {
	return &Reader[K, V]{read: read, gap: gap, turn: make(chan struct{}, 1)}
}

// Get returns the value for key, or the zero value if the read has none. The
// read runs on one caller's context, and fails for all if that ends.
func (r *Reader[K, V]) Get(ctx context.Context, key K) (V, error) {
	joined := r.join(key)
	select {
	case r.turn <- struct{}{}:
		r.lead(ctx, joined)
		<-r.turn
	case <-joined.done:
	case <-ctx.Done():
	}
	if !joined.finished() {
		return *new(V), ctx.Err()
	}
	return joined.values[key], joined.err
}

func (r *Reader[K, V]) join(key K) *round[K, V] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &round[K, V]{keys: map[K]struct{}{}, done: make(chan struct{})}
	}
	r.next.keys[key] = struct{}{}
	return r.next
}

func (r *Reader[K, V]) lead(ctx context.Context, joined *round[K, V]) {
	if joined.finished() {
		return
	}
	if pause.For(ctx, time.Until(r.lastRead.Add(r.gap))) != nil {
		return // Another caller takes the turn.
	}
	r.mu.Lock()
	r.next = nil
	r.mu.Unlock()

	r.lastRead = time.Now()
	joined.values, joined.err = r.read(ctx, slices.Collect(maps.Keys(joined.keys)))
	close(joined.done)
}

func (r *round[K, V]) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}
