// Package nodegroups discovers Auto Scaling groups, keeps one immutable
// snapshot of them, and grows and shrinks them. Nothing else changes capacity.
//
// Reads never wait: they are lookups in the last good [Snapshot]. A write shows
// in the next snapshot, and an older reply from AWS does not undo it.
//
// AWS has no compare-and-swap on desired capacity, so any value we write may
// turn out lower than what is running, and AWS would then pick instances to
// remove. Every write that can lower it is therefore made under a guard:
// short-lived scale-in protection on the instances in service. Each resize is
// recorded in a ConfigMap before it starts, from which either replica can finish
// or undo it.
package nodegroups

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/pause"
	"github.com/warmscaler/warmscaler/internal/records"
	"github.com/warmscaler/warmscaler/internal/settings"
)

// The ways in which a resize is refused. A deletion may be refused in part.
var (
	ErrUnknownGroup = errors.New("no such node group")
	ErrInvalid      = errors.New("invalid request")
	ErrAtMinimum    = errors.New("the group is at its minimum size")
	// ErrBusy means that the resize is not safe yet, and soon will be.
	ErrBusy = errors.New("try again shortly")
)

// ErrLaunchFailed means that AWS launched fewer instances than a zone was asked for.
var ErrLaunchFailed = errors.New("launch failed")

// NodeFinder tells which instances have joined the cluster.
type NodeFinder interface {
	OfInstance(cloud.InstanceID) *corev1.Node
}

// Config is what a Fleet needs.
type Config struct {
	Cloud     *cloud.Client
	Discovery Discovery
	Settings  settings.File

	Client    kubernetes.Interface
	Namespace string
	// Nodes must have synced before the first resize.
	Nodes NodeFinder
	// Identity tells replicas apart. A process that finds its own identity on
	// a resize it did not start knows that its predecessor has died.
	Identity string

	// Reuse, if set, may object to an instance's return to the warm pool.
	Reuse func(*Group, cloud.InstanceID) (objection string)

	// Events and Metrics may be nil.
	Events  *cluster.Events
	Metrics prometheus.Registerer
	Log     logrus.FieldLogger
}

// Fleet is the discovered groups.
type Fleet struct {
	cfg      Config
	intents  *records.Store[intent]
	metrics  metrics
	snapshot atomic.Pointer[Snapshot]
	// wake makes the poller look for work before its next tick.
	wake chan struct{}

	// mu is never held across a network call.
	mu          sync.Mutex
	states      map[string]*state
	sweptAt     time.Time
	subscribers map[*func(string)]struct{}
	stopped     bool
	// work counts polls and resizes in flight.
	work sync.WaitGroup
}

// New returns an empty fleet. Call Load, then Run.
func New(cfg Config) *Fleet {
	f := &Fleet{
		cfg:         cfg,
		wake:        make(chan struct{}, 1),
		states:      map[string]*state{},
		subscribers: map[*func(string)]struct{}{},
	}
	f.intents = records.New[intent](cfg.Client, cfg.Namespace, intentKind, intentVersion, f.intentChanged)
	f.snapshot.Store(NewSnapshot())
	f.metrics = newMetrics(f)
	return f
}

// Load takes the first snapshot. It waits out an AWS outage, since an empty
// answer would make Cluster Autoscaler forget its groups.
func (f *Fleet) Load(ctx context.Context) error {
	if err := f.intents.Load(ctx); err != nil {
		return fmt.Errorf("warmscaler needs access to ConfigMaps in namespace %s: %w", f.cfg.Namespace, err)
	}
	for group := range f.intents.All() {
		f.intentChanged(group)
	}
	for {
		err := f.sweep(ctx)
		if err == nil || cloud.IsDenied(err) {
			return err
		}
		f.cfg.Log.WithError(err).Warn("Cannot list Auto Scaling groups yet")
		if err := pause.For(ctx, pollEvery); err != nil {
			return err
		}
	}
}

// Run keeps the snapshot current until ctx ends, then waits for the resizes
// that have begun.
func (f *Fleet) Run(ctx context.Context) {
	f.work.Go(func() { f.intents.Run(ctx) })
	f.work.Go(func() { f.sweepForever(ctx) })
	f.pollForever(ctx)

	f.mu.Lock()
	f.stopped = true
	f.mu.Unlock()
	f.work.Wait()
}

// Snapshot returns the current snapshot.
func (f *Fleet) Snapshot() *Snapshot { return f.snapshot.Load() }

// OnChange calls changed with the name of each group that exists now, and then
// of each that changes or vanishes. changed may call Snapshot, but must neither
// block nor call any other method of the fleet.
func (f *Fleet) OnChange(changed func(group string)) (stop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribers[&changed] = struct{}{}
	for name := range f.Snapshot().groups {
		changed(name)
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.subscribers, &changed)
	}
}

// publish renews the groups' entries in the snapshot. The caller holds mu.
func (f *Fleet) publish(states ...*state) {
	changed := map[string]*Group{}
	for _, st := range states {
		st.adopt(f.intents.Get(st.name))
		if old := st.view; st.render(f.cfg.Discovery) {
			changed[st.name] = st.view
			f.announce(old, st.view)
		}
	}
	if len(changed) == 0 {
		return
	}
	f.snapshot.Store(f.Snapshot().with(changed))
	for subscriber := range f.subscribers {
		for name := range changed {
			(*subscriber)(name)
		}
	}
}

// update changes a group's state and publishes the result.
func (f *Fleet) update(st *state, change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	f.publish(st)
}

// state returns the group's state, which it adds if need be. The caller holds mu.
func (f *Fleet) state(group string) *state {
	if f.states[group] == nil {
		f.states[group] = newState(group)
	}
	return f.states[group]
}

func (f *Fleet) intentChanged(group string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.publish(f.state(group))
}
