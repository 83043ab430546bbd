package userdata

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	bootstrapPath = "/etc/eks/bootstrap.sh"
	nodeadmDir    = "/etc/eks/nodeadm.d/"

	eksctlScripts = "/var/lib/cloud/scripts/eksctl/"
	eksctlHelper  = eksctlScripts + "bootstrap.helper.sh"
	eksctlEnv     = "/etc/eksctl/kubelet.env"
	eksctlConfig  = "/etc/eksctl/kubelet-extra.json"
)

// bootstrapCall holds the options of bootstrap.sh that shape the Node.
type bootstrapCall struct{ kubeletArgs, useMaxPods, localDisks string }

// bootstrapEdits are the two changes that tools make to bootstrap.sh with sed,
// to reach a call that EKS writes.
type bootstrapEdits struct {
	// sourced is a file that it is made to read first.
	sourced string
	// flags are added to the kubelet's.
	flags string
}

var (
	sedSource = regexp.MustCompile(`source (/[\w./-]+)`)
	sedFlags  = regexp.MustCompile(`KUBELET_EXTRA_ARGS="\$2 ([^"]*)"`)
)

func (sh *shell) editBootstrap(command string) {
	if m := sedSource.FindStringSubmatch(command); m != nil {
		sh.edits.sourced = m[1]
	} else if m := sedFlags.FindStringSubmatch(command); m != nil && sh.doubt == 0 {
		sh.edits.flags += " " + m[1]
	} else {
		sh.obscure("A script edits bootstrap.sh, and those edits were left out.")
	}
}

func (sh *shell) callBootstrap(args []string, environment map[string]string) {
	// Following an edit's file here is safe, as the call itself is what may not happen.
	if sh.edits.sourced != "" {
		doubt := sh.doubt
		sh.doubt = 0
		sh.sourceFile(sh.edits.sourced)
		sh.doubt = doubt
	}
	inherited := func(name string) string {
		if value, ok := environment[name]; ok {
			return value
		}
		if sh.exported[name] || sh.edits.sourced != "" {
			return sh.variables[name]
		}
		return ""
	}
	call := bootstrapCall{inherited("KUBELET_EXTRA_ARGS"), inherited("USE_MAX_PODS"), inherited("LOCAL_DISKS")}
	options := map[string]*string{"--kubelet-extra-args": &call.kubeletArgs, "--use-max-pods": &call.useMaxPods, "--local-disks": &call.localDisks}
	var positional []string
	for i := 0; i < len(args); i++ {
		name, _, joined := strings.Cut(args[i], "=")
		option, last := options[name], i+1 == len(args)
		switch {
		case !strings.HasPrefix(name, "--") || !known(name):
			positional = append(positional, args[i])
		case option != nil && joined:
			sh.leaveOut("bootstrap.sh ignores an option written as --name=value, so it was left out. Write a space in place of the equals sign.")
		case joined || last:
		case option != nil:
			i++
			*option = args[i]
		case !strings.HasPrefix(args[i+1], "--"):
			i++ // Another option's value.
		}
	}
	// One word that is no option must be the cluster's name. Among several, any may hold options.
	if len(positional) > 1 && !known(strings.Join(positional, "")) {
		sh.obscureFlags("Some arguments of bootstrap.sh come from running a script, and were left out.")
	}
	sh.calls = append(sh.calls, call)
}

// finish applies what the scripts have left behind.
func (sh *shell) finish() {
	if env, ok := sh.files[eksctlEnv]; ok && len(sh.calls) == 0 {
		sh.calls = append(sh.calls, eksctlCall(string(env)))
	}
	for _, name := range slices.Sorted(maps.Keys(sh.files)) {
		content := string(sh.files[name])
		switch {
		case nodeConfigKind.MatchString(content) && !strings.HasPrefix(content, "#!") && (strings.HasPrefix(name, nodeadmDir) || sh.nodeadmReads(name)):
			sh.readNodeConfigs(content)
		case strings.HasPrefix(name, nodeadmDir):
			sh.obscure("A script writes a NodeConfig that depends on running it, which was left out.")
		}
	}
	if len(sh.calls) > 0 && len(sh.nodeConfigs) == 0 {
		sh.applyBootstrap()
	}
}

func (sh *shell) nodeadmReads(file string) bool { return strings.Contains(sh.nodeadmArgs, file) }

func (sh *shell) applyBootstrap() {
	sh.Form = BootstrapScript
	call := sh.calls[0]
	if len(slices.Compact(sh.calls)) > 1 {
		sh.obscureFlags("bootstrap.sh is called in several ways, and which of them runs is not known.")
		return
	}
	if text, ok := sh.files[eksctlConfig]; ok {
		configs, valid := decodeYAML[kubeletConfig](string(text))
		if !valid {
			sh.obscure("eksctl's extra kubelet config is not valid; some of it was not read.")
		}
		for _, config := range configs {
			sh.applyConfig(config)
		}
	}
	sh.applyFlags(call.kubeletArgs + sh.edits.flags)
	sh.NoENILimit = call.useMaxPods != "" && !strings.EqualFold(call.useMaxPods, "true")
	// Whoever turns the ENI limit off sets another, perhaps in what could not be read.
	if sh.MaxPods == 0 && (!known(call.useMaxPods) || sh.NoENILimit && sh.opaque) {
		sh.setMaxPods(unknowable)
	}
	if call.localDisks != "" {
		sh.setLocalDisks(call.localDisks)
	}
}

// eksctlCall returns the call that eksctl's scripts make, given their environment file.
func eksctlCall(env string) bootstrapCall {
	flags := map[string]string{"NODE_LABELS": "--node-labels", "NODE_TAINTS": "--register-with-taints", "MAX_PODS": "--max-pods"}
	var call bootstrapCall
	for line := range strings.Lines(env) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if flag := flags[name]; flag != "" && value != "" {
			call.kubeletArgs += " " + flag + "=" + value
			delete(flags, name)
		}
	}
	return call
}
