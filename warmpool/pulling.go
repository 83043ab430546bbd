package warmpool

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/warmpool/prepull"
)

// lookInEvery is how soon a pod that could not be created is tried again.
const lookInEvery = 10 * time.Second

// pull has a warming node pull its images. It returns when to look in again, or
// zero if there is nothing to wait for.
func (c *controller) pull(ctx context.Context, v view, ch *chores) time.Duration {
	// A node that is busy pulling can turn unready for a while.
	if ch.pulled || v.node == nil || (!cluster.IsReady(v.node) && !c.puller.Began(v.id)) {
		return 0
	}
	s := v.group.Settings.WarmPool
	if s.PrePullTimeout == 0 || (v.group.WarmPool.State != cloud.WarmedRunning && c.Traits(v.group.Name).StopErasesImages) {
		return 0
	}
	var known []prepull.Image
	if s.PrePullLearn {
		known = c.catalog.Images(v.group.Name)
	}
	job := prepull.Job{Instance: v.id, Node: v.node, Secrets: s.PrePullSecrets, Timeout: s.PrePullTimeout}
	job.Named, job.Learned = prepull.Choose(s.PrePullImages, known, int64(s.PrePullDiskShare*float64(diskOf(v))))
	pulls, left := c.puller.Advance(ctx, job)
	if left > 0 {
		return min(left, lookInEvery)
	}
	if len(pulls) > 0 {
		ch.pulled = true
		c.reportPulls(v, pulls)
	}
	return 0
}

// diskOf returns the bytes that a warming node has for images and pods.
func diskOf(v view) int64 {
	capacity := v.node.Status.Capacity
	disk := capacity[corev1.ResourceEphemeralStorage]
	if v.group.WarmPool.State == cloud.WarmedHibernated {
		return disk.Value() - capacity.Memory().Value() // The swap file.
	}
	return disk.Value()
}

func (c *controller) reportPulls(v view, pulls []prepull.Pull) {
	const mostNamed = 3 // An Event's text is cut off at a kilobyte.
	var missed []string
	for _, pull := range pulls {
		c.Metrics.pulls.WithLabelValues(v.group.Name, string(pull.Result)).Inc()
		switch pull.Result {
		case prepull.Failed:
			missed = append(missed, fmt.Sprintf("%s (%s)", pull.Image, pull.Cause))
		case prepull.TimedOut:
			missed = append(missed, fmt.Sprintf("%s (not confirmed within %s)", pull.Image, v.group.Settings.WarmPool.PrePullTimeout))
		case prepull.Pulled:
		}
	}
	message := fmt.Sprintf("Pulled %d of %d images for the pool of %s", len(pulls)-len(missed), len(pulls), v.group.Name)
	if len(missed) == 0 {
		c.Events.Node(v.node, cluster.Normal, "PrePulled", message)
		return
	}
	c.Events.Node(v.node, cluster.Warning, "PrePullIncomplete", message+". Missing: "+strings.Join(missed[:min(len(missed), mostNamed)], ", "))
}
