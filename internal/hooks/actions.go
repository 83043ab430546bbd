package hooks

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

const (
	// shortestTimeout is the least that AWS allows a hook.
	shortestTimeout = 30 * time.Second
	beatRetry       = 2 * time.Second
	// firstBeatSpread keeps the heartbeats of a whole pool from coming at once.
	firstBeatSpread = 20 * time.Second
	// beatsAtOnce keeps hundreds of heartbeats from booking the rate limit far
	// ahead, where they would hold up releases and ignore throttling.
	beatsAtOnce = 20
	// probesAtOnce is low, so that while a pool of hundreds warms, most probes
	// find their answer in memory by the time that their turn comes.
	probesAtOnce = 4
	// callTimeout allows for the queue behind hundreds of actions.
	callTimeout = shortestTimeout
)

// beat is the schedule of one action's heartbeats.
type beat struct {
	action      cloud.Action
	next, until time.Time
	// open is set while the latest heartbeat found the action.
	open, sending, failing bool
}

// Keep sends heartbeats for the action in the background, until the given time
// or a call of Complete or Drop. It never blocks. Calling it again moves the time.
func (k *Keeper) Keep(a cloud.Action, until time.Time) {
	k.keep(beat{action: a, until: until}, 0)
}

// Expect is [Keeper.Keep] for a caller who knows the instance's past, and so need
// not ask which hook holds it. Until a heartbeat shows otherwise, the action is
// taken to be open, which spares the other hook's owner the question too: for a
// pool of hundreds, those questions would use up every call that AWS allows.
func (k *Keeper) Expect(a cloud.Action, until time.Time) {
	k.keep(beat{action: a, until: until, open: true}, rand.N(firstBeatSpread))
}

// keep starts the schedule, or moves the end of one that has begun.
func (k *Keeper) keep(b beat, delay time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	a := b.action
	if begun := k.beats[a.Instance][a.Hook]; begun != nil {
		begun.until = b.until
		return
	}
	if k.beats[a.Instance] == nil {
		k.beats[a.Instance] = map[string]*beat{}
	}
	b.next = time.Now().Add(k.firstBeat(a) + delay)
	k.beats[a.Instance][a.Hook] = &b
}

// Drop ends the action's heartbeats.
func (k *Keeper) Drop(a cloud.Action) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.drop(a)
}

func (k *Keeper) drop(a cloud.Action) {
	delete(k.beats[a.Instance], a.Hook)
	if len(k.beats[a.Instance]) == 0 {
		delete(k.beats, a.Instance)
	}
}

// Holds reports whether that hook holds the instance at this moment. It asks by
// sending a heartbeat, which AWS accepts for no other hook.
func (k *Keeper) Holds(ctx context.Context, a cloud.Action) (bool, error) {
	select {
	case k.probes <- struct{}{}:
		defer func() { <-k.probes }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if k.heldTheOtherWay(a) {
		return false, nil
	}
	err := k.heartbeat(ctx, a)
	if errors.Is(err, cloud.ErrNoAction) {
		return false, nil
	}
	return err == nil, err
}

// heldTheOtherWay saves a call: no instance launches and leaves at once.
func (k *Keeper) heldTheOtherWay(a cloud.Action) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for hook, b := range k.beats[a.Instance] {
		if b.open && (hook == Launching) != (a.Hook == Launching) {
			return true
		}
	}
	return false
}

// Complete lets the instance carry on. It reports false if there was nothing to
// complete; should the instance stay in its wait state, ask again. After an
// error the heartbeats go on.
func (k *Keeper) Complete(ctx context.Context, a cloud.Action) (completed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = k.cloud.CompleteAction(ctx, a)
	if err != nil && !errors.Is(err, cloud.ErrNoAction) {
		return false, err
	}
	k.Drop(a)
	// After a lost reply, the retry finds the action gone.
	return err == nil || cloud.IsInDoubt(err), nil
}

// sendBeats sends heartbeats side by side, so that a slow one delays no other.
func (k *Keeper) sendBeats(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	slots := make(chan struct{}, beatsAtOnce)
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		for _, b := range k.dueBeats() {
			slots <- struct{}{}
			wg.Go(func() {
				defer func() { <-slots }()
				k.send(ctx, b)
			})
		}
	}
}

func (k *Keeper) dueBeats() (due []*beat) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	for _, byHook := range k.beats {
		for _, b := range byHook {
			switch {
			case now.After(b.until):
				k.drop(b.action)
			case !b.sending && !now.Before(b.next):
				b.sending = true
				due = append(due, b)
			}
		}
	}
	slices.SortFunc(due, func(a, b *beat) int { return a.next.Compare(b.next) })
	return due
}

func (k *Keeper) send(ctx context.Context, b *beat) {
	err := k.heartbeat(ctx, b.action)
	failing := err != nil && !errors.Is(err, cloud.ErrNoAction) && ctx.Err() == nil
	k.mu.Lock()
	news := failing && !b.failing
	b.sending, b.failing = false, failing
	k.mu.Unlock()
	if news {
		k.log.WithFields(logrus.Fields{"group": b.action.Group, "instance": b.action.Instance}).WithError(err).Warn("A heartbeat failed; trying again")
	}
}

// heartbeat sends one, and schedules the next if the action is being kept.
func (k *Keeper) heartbeat(ctx context.Context, a cloud.Action) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := k.cloud.Heartbeat(ctx, a)
	answered := err == nil || errors.Is(err, cloud.ErrNoAction) || cloud.IsDenied(err)

	k.mu.Lock()
	defer k.mu.Unlock()
	if b := k.beats[a.Instance][a.Hook]; b != nil {
		b.open, b.next = err == nil, time.Now().Add(beatRetry)
		if answered {
			b.next = time.Now().Add(k.timeoutOf(a) / 3)
		}
	}
	return err
}

// firstBeat is a pause that spares the heartbeat of an action that is completed at once.
func (k *Keeper) firstBeat(a cloud.Action) time.Duration { return k.timeoutOf(a) / 100 }

// timeoutOf errs short: the hook may have been changed, or not read yet.
func (k *Keeper) timeoutOf(a cloud.Action) time.Duration {
	hook, found := named(k.groups[a.Group].hooks, a.Hook)
	ours, isOurs := named([]cloud.Hook{terminatingHook, launchingHook}, a.Hook)
	if isOurs && (!found || hook.Timeout > ours.Timeout) {
		return ours.Timeout
	}
	return max(hook.Timeout, shortestTimeout)
}
