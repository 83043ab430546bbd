// Package userdata reads what an instance's user data tells its kubelet.
//
// Nothing is ever run. What only running a script would tell is left out, and
// named in [Settings.Unknown]. User data can hold secrets and parsers quote
// their input, so no parser's error leaves this package: every message is a
// fixed text.
package userdata

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Form is the way in which user data joins an instance to a cluster.
type Form string

// The forms. The empty one means that none was found.
const (
	BootstrapScript Form = "bootstrap.sh"
	NodeConfig      Form = "NodeConfig"
	Bottlerocket    Form = "Bottlerocket"
	PowerShell      Form = "PowerShell"
	Kops            Form = "kOps"
)

// Settings is what user data is known to set. Zero fields are unset.
type Settings struct {
	Form Form
	Kubelet

	// NoENILimit is set if bootstrap.sh is told to leave max-pods alone.
	NoENILimit bool
	// MaxPodsExpression is nil if there is none.
	MaxPodsExpression *Expression
	LocalDisks        LocalDisks
	GPUSharing        GPUSharing
	// BootGate is set if the instance waits to be in service before it joins.
	BootGate bool

	// HidesLabels and HidesTaints are set if the kubelet may get some that could not be read.
	HidesLabels, HidesTaints bool
	// opaque is set if what could not be read may hold any setting.
	opaque bool
	// Unknown says what was left out, one sentence each.
	Unknown []string
}

// Kubelet holds the kubelet's settings that shape its Node.
type Kubelet struct {
	Labels map[string]string
	Taints []corev1.Taint

	MaxPods int
	// MaxPodsUnknown is set if max-pods is or may be given, but cannot be known.
	MaxPodsUnknown bool
	PodsPerCore    int
	// ReservedCPUs is the number of whole CPUs that replace both CPU reservations.
	ReservedCPUs int

	KubeReserved, SystemReserved, Eviction Amounts
}

// Amounts are what is held back of each resource.
type Amounts struct {
	Values map[corev1.ResourceName]Amount
	// Replace is set if the OS family's defaults are dropped, even for the
	// resources that Values lacks.
	Replace bool
}

// Amount is a quantity or, for an eviction threshold, a share of capacity.
type Amount struct {
	Quantity resource.Quantity
	// Share is a float32 because the kubelet's is, and that shows in the result.
	Share float32
}

// LocalDisks says what is moved to an array of the instance's NVMe disks.
type LocalDisks struct {
	Kubelet, Images bool
	// Mirrored means RAID 10.
	Mirrored bool
}

// GPUSharing says how the device plugin divides each NVIDIA GPU.
type GPUSharing struct {
	Replicas int
	// Renamed gives the resource the suffix ".shared".
	Renamed bool
}

// leaveOut notes something that cannot be known. The text must be a constant.
func (s *Settings) leaveOut(sentence string) {
	if !slices.Contains(s.Unknown, sentence) {
		s.Unknown = append(s.Unknown, sentence)
	}
}

// obscure is leaveOut for something that may hide any setting.
func (s *Settings) obscure(sentence string) {
	s.HidesLabels, s.HidesTaints, s.opaque = true, true, true
	s.leaveOut(sentence)
}

// obscureFlags is obscure for the kubelet's command line, where max-pods is often set.
func (s *Settings) obscureFlags(sentence string) {
	s.MaxPodsUnknown = s.MaxPods == 0
	s.obscure(sentence)
}
