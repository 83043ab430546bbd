package userdata

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// bottlerocketSettings is the part of Bottlerocket's settings that shapes the
// Node. Values are untyped where people write both 110 and "110".
type bottlerocketSettings struct {
	Kubernetes struct {
		MaxPods        any            `toml:"max-pods"`
		ReservedCPUs   any            `toml:"reserved-cpus"`
		Labels         map[string]any `toml:"node-labels"`
		Taints         map[string]any `toml:"node-taints"`
		KubeReserved   map[string]any `toml:"kube-reserved"`
		SystemReserved map[string]any `toml:"system-reserved"`
		EvictionHard   map[string]any `toml:"eviction-hard"`
	} `toml:"kubernetes"`
	Autoscaling struct {
		ShouldWait bool `toml:"should-wait"`
	} `toml:"autoscaling"`
	Commands map[string]struct {
		Commands [][]string `toml:"commands"`
		Mode     string     `toml:"mode"`
	} `toml:"bootstrap-commands"`
	Containers    map[string]any `toml:"bootstrap-containers"`
	DevicePlugins struct {
		NVIDIA nvidiaPlugin `toml:"nvidia"`
	} `toml:"kubelet-device-plugins"`
}

type nvidiaPlugin struct {
	Sharing      string     `toml:"device-sharing-strategy"`
	Partitioning string     `toml:"device-partitioning-strategy"`
	TimeSlicing  gpuSharing `toml:"time-slicing"`
	MPS          gpuSharing `toml:"mps"`
}

type gpuSharing struct {
	Replicas uint16 `toml:"replicas"`
	Rename   *bool  `toml:"rename-by-default"`
}

func (r *reader) readBottlerocket(text string) {
	r.Form = Bottlerocket
	var document struct {
		Settings bottlerocketSettings `toml:"settings"`
	}
	if toml.Unmarshal([]byte(text), &document) != nil {
		r.obscure("The Bottlerocket user data is not valid TOML or has a setting of the wrong type, so it was not read.")
		return
	}
	all, k := document.Settings, document.Settings.Kubernetes
	r.BootGate = all.Autoscaling.ShouldWait
	r.applyConfig(kubeletConfig{
		MaxPods:            textOf(k.MaxPods),
		ReservedSystemCPUs: textOf(k.ReservedCPUs),
		KubeReserved:       flatten(k.KubeReserved),
		SystemReserved:     flatten(k.SystemReserved),
	})
	r.Eviction.Replace = len(k.EvictionHard) > 0
	r.mergeAmounts(&r.Eviction, flatten(k.EvictionHard))
	for key, value := range flatten(k.Labels) {
		r.setLabel(key, value)
	}
	taints := flatten(k.Taints)
	for _, key := range slices.Sorted(maps.Keys(taints)) {
		for spec := range strings.SplitSeq(taints[key], ",") {
			r.addTaintSpec(key + "=" + spec)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all.Commands)) {
		if entry := all.Commands[name]; entry.Mode != "off" {
			r.bindEphemeralStorage(entry.Commands)
		}
	}
	if len(all.Containers) > 0 {
		r.obscure("Bootstrap containers may change the kubelet's settings or its disk, and were not looked into.")
	}
	r.shareGPUs(all.DevicePlugins.NVIDIA)
}

func (r *reader) bindEphemeralStorage(commands [][]string) {
	for _, command := range commands {
		line := strings.Join(command, " ")
		if !strings.Contains(line, "apiclient ephemeral-storage bind") {
			continue
		}
		all := !strings.Contains(line, "--dirs")
		r.LocalDisks.Kubelet = r.LocalDisks.Kubelet || all || strings.Contains(line, kubeletDir)
		r.LocalDisks.Images = r.LocalDisks.Images || all || strings.Contains(line, containerdDir)
	}
}

func (r *reader) shareGPUs(plugin nvidiaPlugin) {
	if plugin.Partitioning == "mig" {
		r.leaveOut("GPUs are partitioned with MIG, so the template counts whole GPUs until a node has been seen.")
	}
	sharing, shared := map[string]gpuSharing{"time-slicing": plugin.TimeSlicing, "mps": plugin.MPS}[plugin.Sharing]
	if shared {
		r.GPUSharing = GPUSharing{Replicas: int(cmp.Or(sharing.Replicas, 2)), Renamed: sharing.Rename == nil || *sharing.Rename}
	}
}

// flatten undoes the nesting that TOML makes of an unquoted key such as memory.available.
func flatten(table map[string]any) map[string]string {
	flat := map[string]string{}
	var walk func(path []string, table map[string]any)
	walk = func(path []string, table map[string]any) {
		for key, value := range table {
			if inner, ok := value.(map[string]any); ok {
				walk(append(path, key), inner)
			} else {
				flat[strings.Join(append(path, key), ".")] = textOf(value)
			}
		}
	}
	walk(nil, table)
	return flat
}

// textOf writes a TOML value as a flag would hold it.
func textOf(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = textOf(item)
		}
		return strings.Join(items, ",")
	default:
		return fmt.Sprint(value)
	}
}
