package warmpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/nodegroups"
)

// A group's pods are looked at soon after a node joins, since pods were waiting
// for it, and then less and less often.
const (
	firstLessonAfter = 10 * time.Second
	lessonEvery      = 10 * time.Minute
	sampleSize       = 3
)

// watched is the leader's memory of one group.
type watched struct {
	last *nodegroups.Group
	// shortSince is when the group came to lack instances, or zero if it lacks none.
	shortSince time.Time
}

// syncGroup passes a change in a group on to its instances and their Nodes.
func (c *controller) syncGroup(_ context.Context, name string) (time.Duration, error) {
	g := c.Fleet.Snapshot().Group(name)
	c.mu.Lock()
	old := c.groups[name]
	c.mu.Unlock()

	for _, id := range changedInstances(old.last, g) {
		v, t := c.observe(id)
		if t != nil {
			c.instanceQueue.Add(id)
		}
		if v.node != nil {
			c.nodeQueue.Add(v.node.Name)
		}
	}
	if g == nil || runsPool(old.last) != runsPool(g) || (runsPool(g) && !maps.Equal(old.last.Tags, g.Tags)) {
		c.lessons.Add(name)
		c.pages.Add(name)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case g == nil:
		delete(c.groups, name)
		delete(c.failedStarts, name)
	case !lacksInstances(g):
		c.groups[name] = watched{last: g}
	default:
		c.groups[name] = watched{g, cmp.Or(old.shortSince, time.Now())}
	}
	if !runsPool(g) && runsPool(old.last) {
		c.Metrics.forget(name)
	}
	return 0, nil
}

func lacksInstances(g *nodegroups.Group) bool {
	short := 0
	for _, ng := range g.NodeGroups {
		short += ng.Target
	}
	for _, instance := range g.Instances {
		if instance.State.Counts() && !g.Leaving[instance.ID] {
			short--
		}
	}
	return short > 0
}

// noteStart times an instance's way into service. The caller holds the mutex.
func (c *controller) noteStart(v view, t *tracked, before history) {
	group, seenBefore := c.groups[v.group.Name]
	if before.Stage == v.Stage || v.Stage.pooled() {
		return
	}
	// The start of an instance that was there before us cannot be timed.
	if !before.Stage.onItsWay() && seenBefore {
		t.requestedAt = cmp.Or(group.shortSince, time.Now())
	}
	if v.Stage != serving || (before.Stage == "" && !seenBefore) {
		return
	}
	kind, reason := "cold", "ColdStart"
	if before.Warm {
		kind, reason = "warm", "WarmStart"
		delete(c.failedStarts, v.group.Name)
	}
	message := fmt.Sprintf("Instance %s of group %s is ready for pods after a %s start", v.id, v.group.Name, kind)
	if !t.requestedAt.IsZero() {
		took := time.Since(t.requestedAt)
		c.Metrics.startTime.WithLabelValues(kind).Observe(took.Seconds())
		message += " of " + took.Round(100*time.Millisecond).String()
	}
	c.Metrics.starts.WithLabelValues(v.group.Name, kind).Inc()
	c.Events.Node(v.node, cluster.Normal, reason, message)
	c.lessons.AddAfter(v.group.Name, firstLessonAfter)
}

// syncPage stores the histories of a group's instances.
func (c *controller) syncPage(ctx context.Context, group string) (time.Duration, error) {
	var err error
	if g := c.Fleet.Snapshot().Group(group); runsPool(g) && g.Settings.WarmPool.MaxAge > 0 {
		err = c.findBirths(ctx, group)
	}
	return 0, errors.Join(err, c.Ledger.save(ctx, group, c.pageOf(group)))
}

// findBirths asks EC2, once for each instance, how old it is.
func (c *controller) findBirths(ctx context.Context, group string) error {
	var unknown []cloud.InstanceID
	for id, h := range c.pageOf(group) {
		if h.Born.IsZero() {
			unknown = append(unknown, id)
		}
	}
	machines, err := c.Cloud.Machines(ctx, unknown...)
	if err != nil {
		return fmt.Errorf("find the age of instances: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, machine := range machines {
		if t := c.instances[id]; t != nil {
			t.history.Born = machine.BornAt.UTC()
		}
	}
	return nil
}

// syncLesson learns which images the group uses.
func (c *controller) syncLesson(ctx context.Context, group string) (time.Duration, error) {
	g := c.Fleet.Snapshot().Group(group)
	if g == nil || !g.Settings.WarmPool.Enabled || !g.Settings.WarmPool.PrePullLearn {
		return 0, c.catalog.Forget(ctx, group)
	}
	if !runsPool(g) {
		return 0, nil // Users delete a pool and make it again to renew it.
	}
	sample, newest := c.sampleOf(group)
	if len(sample) == 0 {
		return 0, nil // The next node to serve calls for a lesson.
	}
	return min(max(time.Since(newest)/2, firstLessonAfter), lessonEvery), c.catalog.Learn(ctx, group, sample)
}

// sampleOf picks the group's newest serving Node and two at random. It also
// returns since when the newest has served.
func (c *controller) sampleOf(group string) (names []string, newest time.Time) {
	for id, h := range c.pageOf(group) {
		node := c.Nodes.OfInstance(id)
		if h.Stage != serving || node == nil {
			continue
		}
		names = append(names, node.Name)
		if last := len(names) - 1; h.Since.After(newest) {
			names[0], names[last], newest = names[last], names[0], h.Since
		}
	}
	if len(names) > sampleSize {
		rest := names[1:]
		rand.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	}
	return names[:min(len(names), sampleSize)], newest
}
