package nodes

import (
	"slices"
	"time"

	"github.com/warmscaler/warmscaler/simulator"
)

// Run records that a pod had a running container on an instance. There is one
// for each lifecycle state in which it did.
type Run struct {
	Namespace, Pod string
	Instance       string
	State          simulator.State
	At             time.Time
}

// Pull records that an instance began to download an image, named as in the pod.
type Pull struct {
	Image    string
	Instance string
	State    simulator.State
	At       time.Time
	Failed   bool
}

type machineEdit struct {
	group string
	apply func(*Machine)
}

// Configure changes the machines of a group, or of all groups if that is empty,
// from their next boot on. Edits apply in the order in which they were given.
func (f *Fleet) Configure(group string, edit func(*Machine)) {
	f.locked(func() { f.edits = append(f.edits, machineEdit{group, edit}) })
}

// SetImage describes an image in the registry. Any other is small and pulled at once.
func (f *Fleet) SetImage(name string, image Image) {
	f.locked(func() { f.images[qualified(name)] = image })
}

// Partition cuts an instance's kubelet off from the cluster while the instance
// runs on, its volumes still mounted.
func (f *Fleet) Partition(instance string) (heal func()) {
	f.locked(func() { f.partitioned.Insert(instance) })
	return func() { f.locked(func() { f.partitioned.Delete(instance) }) }
}

// RestartKubelet makes an instance's kubelet register again. Its pods run on.
func (f *Fleet) RestartKubelet(instance string) {
	f.locked(func() { f.restarting.Insert(instance) })
}

// StallAttacher stops the CSI controller: nothing attaches or detaches.
func (f *Fleet) StallAttacher() (resume func()) {
	f.locked(func() { f.stalls++ })
	return func() { f.locked(func() { f.stalls-- }) }
}

// Runs returns what has run so far, in order.
func (f *Fleet) Runs() []Run {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.runs)
}

// Pulls returns the downloads so far, in order. An image found on the disk makes none.
func (f *Fleet) Pulls() []Pull {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.pulls)
}
