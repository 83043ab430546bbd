package cloud

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/warmscaler/warmscaler/internal/pause"
)

// slowest is the rate that no amount of throttling takes us below: heartbeats
// must still get through.
const slowest rate.Limit = 4

// limiter is a token bucket that halves its rate when AWS throttles and
// recovers as calls succeed. Polls leave part of the bucket to urgent calls.
type limiter struct {
	bucket  *rate.Limiter
	ceiling rate.Limit
	reserve float64

	mu       sync.Mutex
	slowedAt time.Time
}

func newLimiter(ceiling rate.Limit, burst int) *limiter {
	return &limiter{bucket: rate.NewLimiter(ceiling, burst), ceiling: ceiling, reserve: float64(burst) / 10}
}

func (l *limiter) wait(ctx context.Context, urgent bool) error {
	if urgent {
		return l.bucket.Wait(ctx)
	}
	// A poll books no token ahead of time, so it never stands in a write's way.
	for l.bucket.Tokens() < l.reserve+1 || !l.bucket.Allow() {
		if err := pause.For(ctx, time.Second/time.Duration(l.bucket.Limit())); err != nil {
			return err
		}
	}
	return nil
}

func (l *limiter) adapt(r result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	switch {
	case r == succeeded:
		l.bucket.SetLimit(min(l.ceiling, l.bucket.Limit()+0.25))
	case r == throttled && now.Sub(l.slowedAt) >= time.Second:
		// Calls that were in flight together count as one signal.
		l.slowedAt = now
		l.bucket.SetLimit(max(slowest, l.bucket.Limit()/2))
		// AWS's bucket is empty, so ours must not offer polls a burst.
		l.bucket.AllowN(now, max(0, int(l.bucket.Tokens()-l.reserve)))
	}
}
