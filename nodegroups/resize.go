package nodegroups

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/pause"
	"github.com/warmscaler/warmscaler/internal/records"
)

const (
	// patience is how long a resize that finds the group busy tries again. It is
	// under Cluster Autoscaler's default timeout, after which the call has failed.
	patience   = 4 * time.Second
	retryEvery = 250 * time.Millisecond

	// A resize ends well before its lock does, whatever the replicas' clocks say.
	resizeTimeout = 20 * time.Second
	lockFor       = 30 * time.Second
	saveTimeout   = 5 * time.Second
)

// resize is one attempt at changing a group, from one reading. It takes the
// lock between replicas with its first save, so an attempt that has nothing to
// do writes nothing.
type resize struct {
	fleet   *Fleet
	state   *state
	aws     *cloud.Client
	log     logrus.FieldLogger
	reading reading

	intent   intent
	revision records.Revision
	locked   bool
	// asked holds the instances that a deletion names.
	asked victims
	// sawDepartures is set if the reading has news of instances that were to go.
	sawDepartures bool
}

// background runs do apart from its caller, who may stop waiting: a resize that
// has begun is finished. The caller holds mu.
func (f *Fleet) background(ctx context.Context, do func(context.Context)) error {
	if f.stopped {
		return fmt.Errorf("%w: warmscaler is shutting down", ErrBusy)
	}
	f.work.Go(func() { do(cloud.Urgent(context.WithoutCancel(ctx))) })
	return nil
}

// stateOf returns the state behind a node group. The caller holds mu.
func (f *Fleet) stateOf(nodeGroup string) (*state, error) {
	ng := f.Snapshot().NodeGroup(nodeGroup)
	if ng == nil {
		return nil, fmt.Errorf("%w: %q", ErrUnknownGroup, nodeGroup)
	}
	return f.states[ng.Group], nil
}

// resizeNodeGroup runs do on a fresh reading and waits for it, or for ctx.
func (f *Fleet) resizeNodeGroup(ctx context.Context, id string, do func(context.Context, *resize) error) error {
	done, giveUp := make(chan error, 1), time.Now().Add(patience)
	f.mu.Lock()
	st, err := f.stateOf(id)
	if err == nil {
		err = f.background(ctx, func(ctx context.Context) {
			st.turn <- struct{}{}
			defer func() { <-st.turn }()
			done <- f.resize(ctx, st, giveUp, do)
		})
	}
	f.mu.Unlock()
	if err != nil {
		return err
	}
	return await(ctx, done)
}

func await(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// resize tries do on fresh readings until it has begun, or it is time to give
// up. The caller has the group's turn.
func (f *Fleet) resize(ctx context.Context, st *state, giveUp time.Time, do func(context.Context, *resize) error) error {
	ctx, cancel := context.WithTimeout(ctx, resizeTimeout)
	defer cancel()
	for {
		if err := f.reread(ctx, st); err != nil {
			return err
		}
		r, err := f.begin(ctx, st)
		if err == nil && r.intent.Pending != nil {
			err = fmt.Errorf("%w: an earlier write may still take effect", ErrBusy)
		}
		if err == nil {
			err = do(ctx, r)
			if r.locked {
				r.release(ctx)
				return err
			}
		}
		conflict := errors.Is(err, records.ErrConflict)
		if (!conflict && !errors.Is(err, ErrBusy)) || time.Now().Add(retryEvery).After(giveUp) {
			return err
		}
		if !conflict {
			// Errors show in the next read or write.
			_ = pause.For(ctx, retryEvery)
			_ = f.intents.Reload(ctx, st.name)
		}
	}
}

func (f *Fleet) reread(ctx context.Context, st *state) error {
	start := time.Now()
	groups, err := f.cfg.Cloud.GroupsByName(ctx, st.name)
	if err != nil {
		return fmt.Errorf("read the group before resizing it: %w", err)
	}
	if len(groups) == 0 || !f.cfg.Discovery.matches(groups[0]) {
		return fmt.Errorf("%w: %q", ErrUnknownGroup, st.name)
	}
	f.update(st, func() { st.observe(reading{groups[0], start}, f.cfg.Settings) })
	return nil
}

// begin starts a resize from the latest reading, unless another replica is in
// the middle of one. The caller has the group's turn.
func (f *Fleet) begin(ctx context.Context, st *state) (*resize, error) {
	f.mu.Lock()
	r := &resize{
		fleet: f, state: st, aws: f.cfg.Cloud, log: f.cfg.Log.WithField("group", st.name),
		reading: st.reading, intent: st.intent.clone(), revision: st.revision,
	}
	f.mu.Unlock()

	now := time.Now()
	switch owner := r.intent.Owner; {
	case owner == f.cfg.Identity && owner != "":
		// Our predecessor died holding the lock, so it writes no more.
		r.intent.Expires = now
		if err := r.unlock(ctx); err != nil {
			return nil, err
		}
	case owner != "" && now.Before(r.intent.Expires):
		return nil, fmt.Errorf("%w: replica %s is resizing the group", ErrBusy, owner)
	}
	if r.reading.at.Before(r.intent.WrittenAt) {
		return nil, fmt.Errorf("%w: the group was resized while we read it", ErrBusy)
	}
	if r.intent.Pending != nil {
		if r.intent.resolve(r.reading, now); r.intent.Pending == nil {
			if err := r.unlock(ctx); err != nil {
				return nil, err
			}
		}
	}
	r.noteDepartures()
	r.intent.forget(r.reading)
	return r, nil
}

// group returns the group as it is after the writes so far.
func (r *resize) group() *Group {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	g := r.intent.apply(r.reading)
	g.Settings = r.state.settings
	r.state.addPool(g)
	return g
}

// size is a group's size in nodes.
type size struct {
	weight                 weight
	min, max, target, live int
}

func (r *resize) size() (size, error) {
	g := r.intent.apply(r.reading)
	w, err := weightOf(g.Group)
	if err != nil {
		return size{}, fmt.Errorf("%w: %q is left out: %w", ErrUnknownGroup, g.Name, err)
	}
	s := size{weight: w, target: w.nodes(g.Desired), live: g.live()}
	s.min, s.max = r.fleet.cfg.Discovery.bounds(g.Group, w)
	return s, nil
}

// plan returns the write that leaves the group with that many nodes.
func (r *resize) plan(m method, s size, nodes int) *write {
	return &write{Method: m, From: r.intent.apply(r.reading).Desired, To: s.weight.capacity(nodes)}
}

// attempt records w, then makes it. If the outcome is in doubt, w stays pending.
func (r *resize) attempt(ctx context.Context, w *write, call func() error) error {
	earlier := r.intent.Pending
	r.intent.Pending = w
	err := r.save(ctx)
	if err == nil {
		err = call()
	}
	switch {
	case err == nil:
		if !r.aws.DryRun() {
			r.log.WithFields(logrus.Fields{"from": w.From, "to": w.To, "method": w.Method}).Info("Changed desired capacity")
		}
		r.intent.commit(time.Now())
		r.show()
	case !cloud.IsInDoubt(err):
		r.intent.Pending = earlier
	}
	return err
}

// save stores the intent and holds the lock.
func (r *resize) save(ctx context.Context) error {
	r.intent.Owner, r.intent.Expires = r.fleet.cfg.Identity, time.Now().Add(lockFor)
	if err := r.store(ctx); err != nil {
		return err
	}
	r.locked = true
	return nil
}

// release stores the outcome and frees the lock. If the cluster is out of
// reach, this replica still knows the outcome, and stores it when it settles.
func (r *resize) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	r.intent.Expires = time.Now()
	if err := r.unlock(ctx); err != nil {
		r.log.WithError(err).Warn("Cannot record the end of a resize")
		r.show()
	}
}

func (r *resize) unlock(ctx context.Context) error {
	r.intent.Owner = ""
	return r.store(ctx)
}

func (r *resize) store(ctx context.Context) error {
	if r.aws.DryRun() {
		return nil
	}
	revision, err := r.fleet.intents.Put(ctx, r.state.name, r.intent.clone(), r.revision)
	if err != nil {
		// After a conflict there is a newer record to take in.
		r.fleet.update(r.state, func() {})
		return err
	}
	r.revision = revision
	r.show()
	return nil
}

// show puts the intent in the snapshot.
func (r *resize) show() {
	if r.aws.DryRun() {
		return
	}
	st := r.state
	r.fleet.update(st, func() {
		st.intent, st.revision = r.intent.clone(), r.revision
		st.changedAt, st.emptySince = time.Now(), r.reading.at
	})
}
