package hooks

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/pause"
	"github.com/warmscaler/warmscaler/nodegroups"
)

const (
	checkers     = 4
	checkTimeout = time.Minute
	// hintGap is the least time between two checks of a group on a mere hint.
	hintGap = 30 * time.Second

	// The sweep would visit each group once a sweepRound, but for these bounds
	// on the time between two of its calls.
	sweepRound                = 10 * time.Minute
	shortestStep, longestStep = 4 * time.Second, 30 * time.Second
)

// Fleet is the source of the discovered groups.
type Fleet interface {
	Snapshot() *nodegroups.Snapshot
	OnChange(func(group string)) (stop func())
}

// Keeper ensures, repairs and removes our hooks, and sends heartbeats.
type Keeper struct {
	cloud  *cloud.Client
	fleet  Fleet
	events *cluster.Events
	log    logrus.FieldLogger
	probes chan struct{}

	mu     sync.Mutex
	groups map[string]checked
	beats  map[cloud.InstanceID]map[string]*beat
	// queue is nil unless Run is running.
	queue workqueue.TypedRateLimitingInterface[string]
}

// checked is the outcome of a group's latest check.
type checked struct {
	at   time.Time
	wish wish
	// hooks means nothing unless listed.
	hooks   []cloud.Hook
	listed  bool
	problem string
}

// NewKeeper returns a Keeper that does nothing until Run is called.
func NewKeeper(client *cloud.Client, fleet Fleet, events *cluster.Events, log logrus.FieldLogger) *Keeper {
	return &Keeper{
		cloud: client, fleet: fleet, events: events, log: log,
		probes: make(chan struct{}, probesAtOnce),
		groups: map[string]checked{},
		beats:  map[cloud.InstanceID]map[string]*beat{},
	}
}

// Run works until ctx ends, and then forgets everything. It may be called again.
func (k *Keeper) Run(ctx context.Context) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, sweepRound))
	k.mu.Lock()
	k.queue = queue
	k.mu.Unlock()
	stop := k.fleet.OnChange(k.groupChanged)

	var wg sync.WaitGroup
	// At start every group is due. They must not use up the heartbeats' share of calls.
	pace := rate.NewLimiter(10, 50)
	for range checkers {
		wg.Go(func() { k.work(ctx, queue, pace) })
	}
	wg.Go(func() { k.sendBeats(ctx) })
	k.sweep(ctx, queue)

	stop()
	queue.ShutDown()
	wg.Wait()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.queue = nil
	clear(k.groups)
	clear(k.beats)
}

// TerminatingHook returns the hook that holds the group's departures: the user's
// or ours. Until the user's has been read, its Timeout is zero.
func (k *Keeper) TerminatingHook(g *nodegroups.Group) cloud.Hook {
	k.mu.Lock()
	defer k.mu.Unlock()
	wish, last := wishOf(g), k.groups[g.Name]
	if hook, works := wish.usersHookAmong(last.hooks); works {
		return hook
	}
	if wish.usersHook != "" && (!last.listed || last.wish != wish) {
		return cloud.Hook{Name: wish.usersHook, Transition: cloud.OnTerminate}
	}
	return terminatingHook
}

// Recheck has the group's hooks checked now, unless they just were. It is for
// callers who know that a hook is about to be needed.
func (k *Keeper) Recheck(group string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.queue != nil && time.Since(k.groups[group].at) >= hintGap {
		k.queue.Add(group)
	}
}

func (k *Keeper) groupChanged(name string) {
	g := k.fleet.Snapshot().Group(name)
	if g != nil && slices.ContainsFunc(g.AllInstances(), func(i cloud.Instance) bool { return !i.State.Settled() }) {
		k.Recheck(name)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if last, known := k.groups[name]; k.queue != nil && (g == nil || !known || last.wish != wishOf(g)) {
		k.queue.Add(name)
	}
}

// sweep finds what no hint gave away, always in the group checked longest ago.
func (k *Keeper) sweep(ctx context.Context, queue workqueue.TypedInterface[string]) {
	for step := longestStep; pause.For(ctx, step) == nil; {
		groups := k.fleet.Snapshot().Groups()
		if len(groups) == 0 {
			continue
		}
		step = min(max(sweepRound/time.Duration(len(groups)), shortestStep), longestStep)
		k.mu.Lock()
		queue.Add(slices.MinFunc(groups, func(a, b *nodegroups.Group) int { return k.groups[a.Name].at.Compare(k.groups[b.Name].at) }).Name)
		k.mu.Unlock()
	}
}

func (k *Keeper) work(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string], pace *rate.Limiter) {
	for {
		name, stopped := queue.Get()
		if stopped || pace.Wait(ctx) != nil {
			return
		}
		// Asking again at once cures no denial. The sweep notices a mended policy.
		if err := k.check(ctx, name); err != nil && !cloud.IsDenied(err) {
			queue.AddRateLimited(name)
		} else {
			queue.Forget(name)
		}
		queue.Done(name)
	}
}

func (k *Keeper) check(ctx context.Context, name string) error {
	g := k.fleet.Snapshot().Group(name)
	k.mu.Lock()
	last := k.groups[name]
	now := last
	now.at = time.Now()
	if g == nil {
		delete(k.groups, name)
		k.mu.Unlock()
		return nil
	}
	k.groups[name] = now
	k.mu.Unlock()

	now.wish = wishOf(g)
	err := k.mend(ctx, g, &now)
	switch {
	case cloud.IsDenied(err):
		now.problem = "Lifecycle hooks cannot be kept up, so instances may not be held: " + err.Error()
	case err != nil && ctx.Err() == nil:
		now.problem = "Lifecycle hooks could not be checked or mended, and will be tried again: " + err.Error()
	}
	if now.problem != "" && now.problem != last.problem {
		k.events.Group(name, cluster.Warning, "HookProblem", now.problem)
	}
	k.mu.Lock()
	k.groups[name] = now
	k.mu.Unlock()
	// The wish may have changed, and changed back, while we acted on it.
	k.groupChanged(name)
	return err
}

// mend reads the group's hooks into c and makes them match c's wish.
func (k *Keeper) mend(ctx context.Context, g *nodegroups.Group, c *checked) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	present, err := k.cloud.Hooks(ctx, g.Name)
	if err != nil {
		return err
	}
	plan := c.wish.plan(present)
	c.hooks, c.listed, c.problem = present, true, plan.problem
	if g.Deleting {
		return nil
	}
	for _, hook := range plan.put {
		err = errors.Join(err, k.logged(g.Name, hook, "Put a lifecycle hook", k.cloud.PutHook(ctx, g.Name, hook)))
	}
	for _, hook := range plan.remove {
		err = errors.Join(err, k.logged(g.Name, hook, "Removed a lifecycle hook", remove(ctx, k.cloud, g.Name, hook)))
	}
	return err
}

func (k *Keeper) logged(group string, hook cloud.Hook, done string, err error) error {
	if err == nil && !k.cloud.DryRun() {
		k.log.WithFields(logrus.Fields{"group": group, "hook": hook.Name}).Info(done)
	}
	return err
}
