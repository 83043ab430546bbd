package nodes

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/simulator/workload"
)

// mount is a volume that the kubelet reports in use, from when a pod first wants it.
type mount struct {
	staged      bool
	unusedSince time.Time
}

// mountVolumes reports whether the pod's volumes are all mounted.
func (k *kubelet) mountVolumes(w *podWorker, node *corev1.Node) bool {
	names, bound := k.fleet.cache.ebsVolumes(w.pod)
	if !bound {
		// Claims and volumes wake no kubelet.
		return len(w.volumes) > 0 || k.alarm.passed(time.Now().Add(retryAfter))
	}
	w.volumes = names
	mounted := true
	for _, name := range names {
		if k.mounts[name] == nil {
			k.mounts[name] = &mount{}
		}
		attached := node != nil && slices.ContainsFunc(node.Status.VolumesAttached, func(v corev1.AttachedVolume) bool { return v.Name == name })
		if attached && slices.Contains(node.Status.VolumesInUse, name) && k.csiPluginRuns() {
			k.mounts[name].staged = true
		}
		mounted = mounted && k.mounts[name].staged
	}
	return mounted
}

// unmountUnused can release a staged volume only while the CSI node plugin runs.
func (k *kubelet) unmountUnused() {
	for name, m := range k.mounts {
		switch {
		case k.needs(name):
			m.unusedSince = time.Time{}
			continue
		case m.unusedSince.IsZero():
			m.unusedSince = time.Now()
		}
		if !m.staged || k.alarm.passed(m.unusedSince.Add(k.machine.Unmount)) && k.csiPluginRuns() {
			delete(k.mounts, name)
		}
	}
}

func (k *kubelet) needs(volume corev1.UniqueVolumeName) bool {
	for _, w := range k.workers {
		if !w.stopped && slices.Contains(w.volumes, volume) {
			return true
		}
	}
	return false
}

func (k *kubelet) csiPluginRuns() bool {
	for _, w := range k.workers {
		if w.pod.Labels[workload.AppLabel] == workload.CSINodeApp && w.running() {
			return true
		}
	}
	return false
}
