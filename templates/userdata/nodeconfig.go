package userdata

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// nodeConfig is the part of nodeadm's NodeConfig that shapes the Node.
type nodeConfig struct {
	Kind string `yaml:"kind"`
	Spec struct {
		Kubelet struct {
			Config            kubeletConfig `yaml:"config"`
			Flags             []string      `yaml:"flags"`
			MaxPodsExpression string        `yaml:"maxPodsExpression"`
		} `yaml:"kubelet"`
		Instance struct {
			LocalStorage struct {
				Strategy       string   `yaml:"strategy"`
				DisabledMounts []string `yaml:"disabledMounts"`
			} `yaml:"localStorage"`
		} `yaml:"instance"`
	} `yaml:"spec"`
}

// decodeYAML reads each document of text into a T. YAML cannot hold the
// unknowable mark, so a character that is no more valid in a setting takes its place.
func decodeYAML[T any](text string) (documents []T, ok bool) {
	decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, unknowable, unknowableInYAML)))
	for ok = true; ; {
		var document T
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, ok
		}
		// After a field of the wrong type, the other fields still hold.
		if _, partial := errors.AsType[*yaml.TypeError](err); err != nil && !partial {
			return documents, false
		}
		documents, ok = append(documents, document), ok && err == nil
	}
}

const unknowableInYAML = "\ue000"

func (r *reader) readNodeConfigs(text string) {
	r.Form = NodeConfig
	configs, ok := decodeYAML[nodeConfig](text)
	if !ok {
		r.obscure("A NodeConfig in the user data is not valid YAML or has a field of the wrong type; some of it was not read.")
	}
	r.nodeConfigs = append(r.nodeConfigs, slices.DeleteFunc(configs, func(c nodeConfig) bool { return !strings.EqualFold(c.Kind, "NodeConfig") })...)
}

// applyNodeConfigs merges as nodeadm does: flags add up, and later values win.
func (r *reader) applyNodeConfigs() {
	r.Form = NodeConfig
	var flags, disabledMounts []string
	var strategy, expression string
	for _, c := range r.nodeConfigs {
		kubelet, storage := c.Spec.Kubelet, c.Spec.Instance.LocalStorage
		r.applyConfig(kubelet.Config)
		flags = append(flags, kubelet.Flags...)
		expression = cmp.Or(kubelet.MaxPodsExpression, expression)
		strategy = cmp.Or(storage.Strategy, strategy)
		if storage.DisabledMounts != nil {
			disabledMounts = storage.DisabledMounts
		}
	}
	r.applyFlags(strings.ReplaceAll(strings.Join(flags, " "), unknowableInYAML, unknowable))
	if strategy != "" {
		r.setLocalDisks(strategy)
		if slices.ContainsFunc(disabledMounts, func(mount string) bool { return strings.EqualFold(mount, "Containerd") }) {
			r.LocalDisks.Images = false
		}
	}
	if expression == "" {
		return
	}
	if r.MaxPodsExpression = parseExpression(expression); r.MaxPodsExpression == nil {
		r.MaxPodsUnknown = r.MaxPods == 0
		r.leaveOut("maxPodsExpression uses more than integer arithmetic and conditions, so a low figure stands in for it.")
	}
}

// setLocalDisks applies a mode of the EKS AMIs. Only an array takes the kubelet's directories.
func (s *Settings) setLocalDisks(mode string) {
	switch strings.ToLower(strings.TrimSpace(mode)) {
	case "raid0":
		s.LocalDisks = LocalDisks{Kubelet: true, Images: true}
	case "raid10":
		s.LocalDisks = LocalDisks{Kubelet: true, Images: true, Mirrored: true}
	case "mount", "":
		s.LocalDisks = LocalDisks{}
	default:
		s.leaveOut("The local disk mode comes from running a script or is not valid, so the EBS volume is assumed.")
	}
}
