package userdata

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/settings"
)

// unknowable stands in a string for what only running the script would tell.
// No label, taint or number can hold it, so whatever it touches fails to parse
// and is left out, while its neighbours stand.
const unknowable = "\x00"

func known(s string) bool { return !strings.Contains(s, unknowable) }

// applyFlags applies the kubelet's command line, which beats its config files.
func (s *Settings) applyFlags(line string) {
	flags := s.splitFlags(line)
	for _, list := range flags["node-labels"] {
		for _, label := range splitList(list) {
			key, value, _ := strings.Cut(label, "=")
			s.setLabel(key, value)
		}
	}
	if list, ok := last(flags["register-with-taints"]); ok {
		s.Taints = nil
		for _, taint := range splitList(list) {
			s.addTaintSpec(taint)
		}
	}
	if value, ok := last(flags["max-pods"]); ok {
		s.setMaxPods(value)
	}
	if value, ok := last(flags["pods-per-core"]); ok {
		s.setPodsPerCore(value)
	}
	if value, ok := last(flags["reserved-cpus"]); ok {
		s.setReservedCPUs(value)
	}
	s.replaceAmounts(&s.KubeReserved, flags["kube-reserved"], "=")
	s.replaceAmounts(&s.SystemReserved, flags["system-reserved"], "=")
	s.replaceAmounts(&s.Eviction, flags["eviction-hard"], "<")
	if len(flags["config"])+len(flags["config-dir"]) > 0 {
		s.leaveOut("The kubelet is given a config file of its own, which was not read.")
	}
}

// splitFlags returns the values of each flag, in order.
func (s *Settings) splitFlags(line string) map[string][]string {
	flags := map[string][]string{}
	// systemd takes quotes off when it splits the line.
	words := strings.Fields(strings.NewReplacer(`"`, "", `'`, "").Replace(line))
	for i := 0; i < len(words); i++ {
		name, value, joined := strings.Cut(words[i], "=")
		if !known(name) {
			s.obscureFlags("Some of the kubelet's flags come from running a script, and were left out.")
		}
		if !strings.HasPrefix(name, "--") {
			continue
		}
		// A value goes on in the next word if there is none yet, or after a stray space in a list.
		for i+1 < len(words) && !strings.HasPrefix(words[i+1], "--") &&
			(!joined || strings.HasSuffix(value, ",") || strings.HasPrefix(words[i+1], ",")) {
			i++
			value, joined = value+words[i], true
		}
		name = strings.ReplaceAll(name[2:], "_", "-")
		flags[name] = append(flags[name], value)
	}
	return flags
}

// replaceAmounts applies a map flag, which discards the whole map of the config files.
func (s *Settings) replaceAmounts(amounts *Amounts, lists []string, separator string) {
	if len(lists) == 0 {
		return
	}
	values := map[string]string{}
	for _, list := range lists {
		for _, item := range splitList(list) {
			key, value, _ := strings.Cut(item, separator)
			values[key] = value
		}
	}
	*amounts = Amounts{Replace: true}
	s.mergeAmounts(amounts, values)
}

func (s *Settings) setLabel(key, value string) {
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	if settings.ValidateLabel(key, value) != nil {
		delete(s.Labels, key)
		s.HidesLabels = true
		s.leaveOut("A label in the user data comes from running a script or is not valid, and was left out.")
		return
	}
	if s.Labels == nil {
		s.Labels = map[string]string{}
	}
	s.Labels[key] = value
}

// addTaintSpec reads "key=value:Effect" or "key:Effect".
func (s *Settings) addTaintSpec(spec string) {
	pair, effect, _ := strings.Cut(spec, ":")
	key, value, _ := strings.Cut(pair, "=")
	s.addTaint(key, value, effect)
}

func (s *Settings) addTaint(key, value, effectName string) {
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	effect, ok := settings.ParseTaintEffect(effectName)
	if !ok || settings.ValidateLabel(key, value) != nil {
		s.HidesTaints = true
		s.leaveOut("A taint in the user data comes from running a script or is not valid, and was left out.")
		return
	}
	s.Taints = append(s.Taints, corev1.Taint{Key: key, Value: value, Effect: effect})
}

func (s *Settings) setMaxPods(value string) {
	n, ok := parseCount(value)
	s.MaxPods, s.MaxPodsUnknown = n, !ok
	if !ok {
		s.leaveOut("max-pods comes from running a script or is not a number, so a low figure stands in for it.")
	}
}

func (s *Settings) setPodsPerCore(value string) {
	var ok bool
	if s.PodsPerCore, ok = parseCount(value); !ok {
		s.leaveOut("pods-per-core comes from running a script or is not a number, and was left out.")
	}
}

// setReservedCPUs counts a set such as "0,2-3".
func (s *Settings) setReservedCPUs(set string) {
	s.ReservedCPUs = 0
	for _, span := range splitList(set) {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		low, lowOK := parseCount(from)
		high, highOK := parseCount(to)
		if !lowOK || !highOK || high < low {
			s.leaveOut("Some reserved CPUs come from running a script or are not valid, and were left out.")
			continue
		}
		s.ReservedCPUs += high - low + 1
	}
}

func parseCount(s string) (int, bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(s), 10, 20)
	if err != nil {
		return 0, false
	}
	return int(n), true
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func last(values []string) (string, bool) {
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}
