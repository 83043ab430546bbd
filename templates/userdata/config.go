package userdata

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/settings"
)

// kubeletConfig is the part of a KubeletConfiguration that shapes the Node.
// Numbers are read as text, since a script may have a hand in them.
type kubeletConfig struct {
	MaxPods            string            `yaml:"maxPods"`
	PodsPerCore        string            `yaml:"podsPerCore"`
	ReservedSystemCPUs string            `yaml:"reservedSystemCPUs"`
	KubeReserved       map[string]string `yaml:"kubeReserved"`
	SystemReserved     map[string]string `yaml:"systemReserved"`
	EvictionHard       map[string]string `yaml:"evictionHard"`
	RegisterWithTaints *[]struct {
		Key    string `yaml:"key"`
		Value  string `yaml:"value"`
		Effect string `yaml:"effect"`
	} `yaml:"registerWithTaints"`
}

// applyConfig applies a drop-in: maps merge by key, and lists are replaced.
func (s *Settings) applyConfig(c kubeletConfig) {
	if c.MaxPods != "" {
		s.setMaxPods(c.MaxPods)
	}
	if c.PodsPerCore != "" {
		s.setPodsPerCore(c.PodsPerCore)
	}
	if c.ReservedSystemCPUs != "" {
		s.setReservedCPUs(c.ReservedSystemCPUs)
	}
	s.mergeAmounts(&s.KubeReserved, c.KubeReserved)
	s.mergeAmounts(&s.SystemReserved, c.SystemReserved)
	s.mergeAmounts(&s.Eviction, c.EvictionHard)
	if c.RegisterWithTaints != nil {
		s.Taints = nil
		for _, taint := range *c.RegisterWithTaints {
			s.addTaint(taint.Key, taint.Value, taint.Effect)
		}
	}
}

// heldBack maps the reservations and eviction signals that lower allocatable
// to their resources. The others, such as pid and imagefs.available, do not.
var heldBack = map[string]corev1.ResourceName{
	"cpu":               corev1.ResourceCPU,
	"memory":            corev1.ResourceMemory,
	"ephemeral-storage": corev1.ResourceEphemeralStorage,
	"memory.available":  corev1.ResourceMemory,
	"nodefs.available":  corev1.ResourceEphemeralStorage,
}

func (s *Settings) mergeAmounts(amounts *Amounts, values map[string]string) {
	for key, value := range values {
		name, matters := heldBack[strings.ToLower(strings.TrimSpace(key))]
		if !matters && known(key) {
			continue
		}
		amount, ok := parseAmount(name, value)
		if !matters || !ok {
			// The default is a better stand-in than nothing at all.
			amounts.Replace = false
			s.leaveOut("A reservation or eviction threshold comes from running a script or is not valid, so the default stands in for it.")
			continue
		}
		if amounts.Values == nil {
			amounts.Values = map[corev1.ResourceName]Amount{}
		}
		amounts.Values[name] = amount
	}
}

func parseAmount(name corev1.ResourceName, text string) (Amount, bool) {
	number, isShare := strings.CutSuffix(strings.TrimSpace(text), "%")
	if !isShare {
		quantity, err := settings.ParseQuantity(name, text)
		return Amount{Quantity: quantity}, err == nil
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 32)
	if percent == 100 {
		return Amount{}, true // Like 0%, this switches the signal off.
	}
	return Amount{Share: float32(percent) / 100}, err == nil && percent >= 0 && percent < 100
}
