package nodegroups

import (
	"fmt"
	"strings"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
)

// drainMark identifies one drain of one Node by Cluster Autoscaler. It changes
// if the drain is called off, or if the instance leaves and comes back. It is
// empty if there is no Node.
type drainMark string

// victims are instances that are to go, each with its mark when that was asked.
type victims map[cloud.InstanceID]drainMark

func (f *Fleet) drainMark(id cloud.InstanceID) drainMark {
	node := f.cfg.Nodes.OfInstance(id)
	if node == nil {
		return ""
	}
	taint, _ := cluster.Taint(node, cluster.ToBeDeletedTaint)
	return drainMark(string(node.UID) + "/" + taint.Value)
}

// isBackAtWork reports whether the instance takes pods again since it bore the
// mark. Our own controllers change a leaving Node's marks too, but cordon it.
func (f *Fleet) isBackAtWork(id cloud.InstanceID, mark drainMark) bool {
	node, now := f.cfg.Nodes.OfInstance(id), f.drainMark(id)
	// Our cache can show the taint later than the call that follows it.
	taintCameLate := strings.HasSuffix(string(mark), "/") && strings.HasPrefix(string(now), string(mark))
	return node != nil && !node.Spec.Unschedulable && now != mark && !taintCameLate
}

// checkDrained fails if a victim is back at work. Cluster Autoscaler lets pods
// onto a node again once it has stopped waiting for the deletion.
func (f *Fleet) checkDrained(v victims) error {
	for id, mark := range v {
		if f.isBackAtWork(id, mark) {
			return fmt.Errorf("%w: instance %s takes pods again", ErrBusy, id)
		}
	}
	return nil
}
