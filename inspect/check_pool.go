package inspect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/nodemarks"
	"github.com/warmscaler/warmscaler/internal/settings"
	"github.com/warmscaler/warmscaler/templates"
)

func checkPool(g groupFacts) findings {
	if g.WarmPool == nil || g.WarmPool.Deleting {
		return nil
	}
	return slices.Concat(checkPoolSize(g), checkPoolAge(g), checkWarming(g))
}

func checkPoolSize(g groupFacts) (found findings) {
	pool := g.WarmPool
	if pool.MaxPrepared >= 0 || g.Max-g.Min <= pool.MinSize {
		return nil
	}
	finding := found.add(Warning, poolSize, "The pool has its default size, the group's maximum less its desired capacity: %d now, and up to %d. Each instance costs at least its volumes.",
		g.WarmPoolTarget(g.Desired), g.Max-g.Min)
	if isManaged(g.Group) {
		finding.fix("Set minSize and maxGroupPreparedCapacity in the node group's warmPoolConfig, through EKS.")
		return found
	}
	size := "1"
	if pool.MinSize > 0 {
		size = strconv.Itoa(pool.MinSize)
	}
	finding.fix("Equal figures give a fixed size. Choose how many nodes one scale-up should find warm.").
		run(g.command("put-warm-pool", "--min-size", size, "--max-group-prepared-capacity", size,
			"--pool-state", strings.TrimPrefix(string(pool.State), "Warmed:"), "--instance-reuse-policy", "ReuseOnScaleIn="+strconv.FormatBool(pool.Reuse))...)
	return found
}

func checkPoolAge(g groupFacts) (found findings) {
	stale := 0
	for _, instance := range g.Pooled {
		if !instance.State.Terminating() && g.isOutdated(instance) {
			stale++
		}
	}
	if stale == 0 {
		return nil
	}
	finding := found.add(Warning, poolStale, "%d of the pool's %d instances come from older launch settings, and will join as they are.", stale, len(g.Pooled))
	if isManaged(g.Group) {
		finding.fix("Update the node group through EKS.")
	} else {
		finding.fix("Refresh the group. That first replaces any outdated instances in service.").
			run(g.command("start-instance-refresh", "--preferences", "SkipMatching=true")...)
	}
	return found
}

// checkWarming looks at what keeps workloads off a warming node, and what keeps images from it.
func checkWarming(g groupFacts) (found findings) {
	t, wanted := g.template, g.Settings.WarmPool
	if t == nil {
		return nil
	}
	if !wanted.Enabled {
		if !t.BootGate {
			found.add(Warning, poolFence, "%swarm-pool is false and no boot gate was found, so workloads can land on an instance that is about to stop.", settings.Prefix).
				fix("Delete that tag.")
		}
		return found
	}

	// It is a limit unless the user has asked for images.
	severity := Note
	if len(wanted.PrePullImages) > 0 {
		severity = Warning
	}
	switch {
	case t.BootGate:
		found.add(severity, poolPrePull, "A boot gate keeps the kubelet from registering while the instance is warmed, so no image is pulled ahead.").
			fix("Remove the gate if you can: warmscaler fences warming nodes itself.")
	case t.ImagesOnNVMe && g.WarmPool.State != cloud.WarmedRunning:
		found.add(severity, poolPrePull, "Images are kept on local NVMe, which a stop erases, so none is pulled ahead.").
			fix("Keep them on EBS, or use a Running pool.")
	}

	if t.BootGate || slices.ContainsFunc(t.StartupTaints, func(taint templates.Taint) bool { return taint.Key == nodemarks.RegistrationTaint }) {
		return found
	}
	finding := found.add(Note, poolFence, "Only warmscaler's fence keeps workloads off a warming node, and only while warmscaler is up.")
	if t.Family == templates.Bottlerocket {
		finding.fix(`Add "%s" = ["true:NoSchedule"] to settings.kubernetes.node-taints. Or set settings.autoscaling.should-wait = true, and do without pre-pulling.`, nodemarks.RegistrationTaint)
	} else {
		finding.fix("Give the kubelet --register-with-taints=%s=true:NoSchedule. warmscaler lifts that taint.", nodemarks.RegistrationTaint)
	}
	return found
}
