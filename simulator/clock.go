package simulator

import (
	"container/heap"
	"sync/atomic"
	"time"
)

// Clock is a clock that moves only when told to: give its Now to [Options].
// The zero value is ready, at the start of 2026. Latency, hangs and long polls
// take the process's time whatever the clock.
type Clock struct{ elapsed atomic.Int64 }

// Now returns the clock's time.
func (c *Clock) Now() time.Time {
	return time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

// Advance moves the clock forward.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }

type event struct {
	due    time.Time
	serial uint64 // orders events that are due together
	apply  func()
}

// agenda is a heap of events, the earliest first.
type agenda []event

func (q *agenda) Len() int      { return len(*q) }
func (q *agenda) Swap(i, j int) { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *agenda) Push(e any)    { *q = append(*q, e.(event)) }

func (q *agenda) Less(i, j int) bool {
	x, y := (*q)[i], (*q)[j]
	return x.due.Before(y.due) || x.due.Equal(y.due) && x.serial < y.serial
}

func (q *agenda) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (a *AWS) after(d time.Duration, apply func()) {
	heap.Push(&a.agenda, event{a.now.Add(d), a.nextSerial(), apply})
}

// advance applies the events that are due by now.
func (a *AWS) advance(now time.Time) {
	for len(a.agenda) > 0 && !a.agenda[0].due.After(now) {
		next := heap.Pop(&a.agenda).(event)
		a.moveTo(next.due)
		next.apply()
	}
	a.moveTo(now)
}

func (a *AWS) moveTo(t time.Time) {
	if t.After(a.now) {
		a.recordHistory()
		a.now = t
	}
}
