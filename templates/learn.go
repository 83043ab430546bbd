package templates

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/nodemarks"
	"github.com/warmscaler/warmscaler/internal/records"
	"github.com/warmscaler/warmscaler/nodegroups"
)

const (
	// A round of learning follows a change of a Node, but no sooner than
	// learnGap after the last, and no later than learnPeriod.
	learnGap    = 2 * time.Second
	learnPeriod = time.Minute
	// keepUnused lets a record outlast a rollback, or a group that is briefly not listed.
	keepUnused   = 10 * time.Minute
	writeTimeout = 10 * time.Second
)

// learner records what real Nodes report.
type learner struct {
	*Service
	// unusedSince holds the records that no group's launch settings match.
	unusedSince map[string]time.Time
}

func (s *Service) learn(ctx context.Context, wake signal) {
	l := &learner{Service: s, unusedSince: map[string]time.Time{}}
	defer s.setGaps(nil)
	for more := true; more; {
		start := time.Now()
		if s.store.HasSynced() {
			l.round(ctx)
		}
		// In a large, busy cluster, learning gets a small share of one core.
		gap := max(learnGap, 50*time.Since(start))
		if s.cfg.Cloud.DryRun() {
			gap = learnPeriod // Nothing is stored, so each round would write again.
		}
		more = sleep(ctx, min(gap, learnPeriod), nil) && sleep(ctx, learnPeriod-gap, wake)
	}
}

func (s *Service) setGaps(gaps []gap) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gaps = gaps
}

// sighting is a group's Ready Nodes of one machine.
type sighting struct {
	derived *estimate
	nodes   []*corev1.Node
}

func (l *learner) round(ctx context.Context) {
	snapshot := l.cfg.Fleet.Snapshot()
	// Each key in use has an entry, if only an empty one.
	sightings := map[string][]sighting{}
	var gaps []gap
	allKnown := true
	for _, g := range snapshot.Groups() {
		in := l.state(g.Name).inputs
		if in.plan == nil {
			allKnown = allKnown && l.state(g.Name).failure != ""
			continue
		}
		for key := range in.learned {
			sightings[key] = slices.Clip(sightings[key])
		}
		seen := l.sight(g, in.plan)
		for _, s := range seen {
			sightings[s.derived.settingsKey()] = append(sightings[s.derived.settingsKey()], s)
		}
		gaps = append(gaps, gapsOf(g.Name, seen)...)
	}
	l.setGaps(gaps)
	for key, seen := range sightings {
		old := l.store.Get(key)
		if next := old.Value.with(seen, snapshot); !equality.Semantic.DeepEqual(next, old.Value) {
			l.write(ctx, func(ctx context.Context) error {
				_, err := l.store.Put(ctx, key, next, old.Revision)
				return err
			})
		}
	}
	if allKnown {
		l.forgetUnused(ctx, sightings)
	}
}

// sight sorts the group's Nodes by machine. Those of older launch settings match none.
func (l *learner) sight(g *nodegroups.Group, p *plan) []sighting {
	byMachine := map[int][]*corev1.Node{}
	for _, instance := range g.Instances {
		node := l.cfg.Nodes.OfInstance(instance.ID)
		if node == nil || instance.State != cloud.InService || !cluster.IsReady(node) || cluster.InPool(node) {
			continue
		}
		if i := slices.IndexFunc(p.machines, func(m machine) bool { return m.launched(instance) }); i >= 0 {
			byMachine[i] = append(byMachine[i], node)
		}
	}
	var seen []sighting
	for i, nodes := range byMachine {
		seen = append(seen, sighting{p.derive(p.machines[i]), nodes})
	}
	return seen
}

// with returns a copy that takes in the sightings, and drops the groups that have gone.
func (old observations) with(seen []sighting, snapshot *nodegroups.Snapshot) observations {
	next := observations{}
	for name, o := range old {
		o.Groups = map[string]marks{}
		for group, m := range old[name].Groups {
			if m = m.aged(); snapshot.Group(group) != nil && !m.isEmpty() {
				o.Groups[group] = m
			}
		}
		next[name] = o
	}
	byType := map[string][]*corev1.Node{}
	for _, s := range seen {
		name, group := s.derived.Name, s.derived.plan.group
		byType[name] = append(byType[name], s.nodes...)
		o := next[name]
		if o.Groups == nil {
			o.Groups = map[string]marks{}
		}
		// Copied one group at a time: copies of all Nodes would double the cache.
		bare := make([]*corev1.Node, len(s.nodes))
		for i, node := range s.nodes {
			bare[i] = nodemarks.Unmarked(node)
		}
		m := s.derived.observeMarks(old[name].Groups[group], bare)
		if o.Groups[group] = m; m.isEmpty() {
			delete(o.Groups, group)
		}
		next[name] = o
	}
	for name, nodes := range byType {
		next[name] = next[name].withResources(nodes)
	}
	return next
}

func gapsOf(group string, seen []sighting) []gap {
	worst := map[corev1.ResourceName]float64{}
	for _, s := range seen {
		actual := observation{}.withResources(s.nodes).Allocatable
		for _, name := range coreResources {
			if actual[name] == 0 {
				continue
			}
			ratio := float64(amountOf(name, s.derived.resources[name].Allocatable))/float64(actual[name]) - 1
			if math.Abs(ratio) >= math.Abs(worst[name]) {
				worst[name] = ratio
			}
		}
	}
	var gaps []gap
	for name, ratio := range worst {
		gaps = append(gaps, gap{group, name, ratio})
	}
	return gaps
}

func (l *learner) forgetUnused(ctx context.Context, inUse map[string][]sighting) {
	unusedSince := map[string]time.Time{}
	for key, record := range l.store.All() {
		if _, used := inUse[key]; used {
			continue
		}
		since, known := l.unusedSince[key]
		if !known {
			since = time.Now()
		}
		if unusedSince[key] = since; time.Since(since) >= keepUnused {
			l.write(ctx, func(ctx context.Context) error { return l.store.Delete(ctx, key, record.Revision) })
		}
	}
	l.unusedSince = unusedSince
}

// write leaves a failure to the next round.
func (l *learner) write(ctx context.Context, write func(context.Context) error) {
	bounded, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := write(bounded); err != nil && ctx.Err() == nil && !errors.Is(err, records.ErrConflict) {
		l.cfg.Log.WithError(err).Warn("Cannot store what was learned from real Nodes")
	}
}
