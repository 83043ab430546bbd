package warmpool

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/client-go/util/workqueue"
)

// syncTimeout is the deadline of every call that one pass makes.
const syncTimeout = time.Minute

// syncFunc brings one subject a step on. It returns when to look again even if
// nothing changes, or zero for never.
type syncFunc[K ~string] func(context.Context, K) (again time.Duration, err error)

// queue runs a syncFunc for each key that is added, never twice at once for one
// key. Each pass has its own goroutine, so that five hundred instances waiting
// on AWS do not hold up the one that a pod is waiting for.
type queue[K ~string] struct {
	workqueue.TypedRateLimitingInterface[K]
	// subject is the log key.
	subject string
}

func newQueue[K ~string](subject string) queue[K] {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](100*time.Millisecond, 30*time.Second)
	return queue[K]{workqueue.NewTypedRateLimitingQueue(backoff), subject}
}

func (q queue[K]) run(ctx context.Context, log logrus.FieldLogger, pass syncFunc[K]) {
	var passes sync.WaitGroup
	defer passes.Wait()
	context.AfterFunc(ctx, q.ShutDown)
	for {
		key, closed := q.Get()
		if closed || ctx.Err() != nil {
			return
		}
		passes.Go(func() {
			defer q.Done(key)
			limited, cancel := context.WithTimeout(ctx, syncTimeout)
			defer cancel()
			again, err := pass(limited, key)
			if again > 0 {
				q.AddAfter(key, again)
			}
			if err == nil || ctx.Err() != nil {
				q.Forget(key)
				return
			}
			log.WithField(q.subject, key).WithError(err).Warn("A warm pool step failed and will be retried")
			q.AddRateLimited(key)
		})
		// Most passes end at once. Unpaced, a start would have one for every Node alive.
		runtime.Gosched()
	}
}

// sooner returns the shortest of the waits that are positive, or zero.
func sooner(waits ...time.Duration) (shortest time.Duration) {
	for _, wait := range waits {
		if wait > 0 && (shortest == 0 || wait < shortest) {
			shortest = wait
		}
	}
	return shortest
}

// pace spaces out a chore that would otherwise be done on every pass: at once
// the first time, and then after gaps that double from a second to a minute.
type pace struct {
	next time.Time
	gap  time.Duration
}

// due reports whether it is time for the chore, and if so books the next.
func (p *pace) due() bool {
	if time.Now().Before(p.next) {
		return false
	}
	p.gap = min(max(2*p.gap, time.Second), time.Minute)
	p.next = time.Now().Add(p.gap)
	return true
}

// wait returns the time until the chore is next due.
func (p *pace) wait() time.Duration { return max(time.Until(p.next), time.Millisecond) }
