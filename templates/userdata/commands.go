package userdata

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	kubeletDir    = "/var/lib/kubelet"
	containerdDir = "/var/lib/containerd"
)

var (
	shells = []string{"bash", "dash", "sh"}
	// wrappers run the command that follows them.
	wrappers = append([]string{"sudo", "exec", "env", "nohup", "command"}, shells...)
)

// call follows one simple command.
func (sh *shell) call(c *syntax.CallExpr, redirects []*syntax.Redirect) {
	if len(c.Args) == 0 {
		for _, a := range c.Assigns {
			sh.assign(a)
		}
		return
	}
	environment := map[string]string{}
	for _, a := range c.Assigns {
		if a.Name != nil {
			environment[a.Name.Value] = sh.expand(a.Value)
		}
	}
	args, inline := unwrap(sh.fields(c.Args), environment)
	if len(args) == 0 {
		return
	}
	sh.noteWrites(args, redirects)
	if inline {
		// The word after the script is its $0.
		sh.runScript(args[0], withParameters(environment, args[min(2, len(args)):]))
		return
	}
	sh.noteSideEffects(args)
	sh.run(args, environment)
}

// unwrap drops wrappers and their options, and moves their assignments to
// environment. After "sh -c", the first word left is the text of a script.
func unwrap(args []string, environment map[string]string) (rest []string, inline bool) {
	for inShell := false; len(args) > 0; args = args[1:] {
		arg := args[0]
		name, value, assigns := strings.Cut(arg, "=")
		switch {
		case inShell && strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--"):
			inline = inline || strings.Contains(arg, "c")
			if strings.Contains(arg, "o") && len(args) > 1 {
				args = args[1:] // As in -o pipefail.
			}
		case strings.HasPrefix(arg, "-"):
		case inline:
			return args, true
		case assigns && syntax.ValidName(name):
			environment[name] = value
		case slices.Contains(wrappers, path.Base(arg)):
			inShell = slices.Contains(shells, path.Base(arg))
		default:
			return args, false
		}
	}
	return nil, false
}

// withParameters adds args to environment as $1, $2 and so on.
func withParameters(environment map[string]string, args []string) map[string]string {
	for i, arg := range args {
		environment[strconv.Itoa(i+1)] = arg
	}
	return environment
}

func (sh *shell) run(args []string, environment map[string]string) {
	name, script := path.Base(args[0]), sh.files[args[0]]
	switch {
	case sh.functions[args[0]] != nil:
		sh.within(withParameters(environment, args[1:]), func() { sh.statement(sh.functions[args[0]]) })
	case args[0] == bootstrapPath || name == "bootstrap.sh" && script == nil && !path.IsAbs(args[0]):
		sh.callBootstrap(args[1:], environment)
	case name == "nodeadm":
		sh.nodeadmArgs = strings.Join(args, " ")
	case name == "setup-local-disks":
		sh.setUpLocalDisks(args[1:])
	case (name == "source" || name == ".") && len(args) > 1:
		sh.sourceFile(args[1])
	case name == "read" || name == "unset":
		for _, variable := range args[1:] {
			sh.variables[variable] = unknowable
		}
	case name == "sed" && slices.Contains(args, bootstrapPath):
		sh.editBootstrap(strings.Join(args, " "))
	case strings.HasPrefix(args[0], eksctlScripts):
		// What these do is known from the files that they read.
	case script != nil:
		sh.runScript(string(script), withParameters(environment, args[1:]))
	case slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, bootstrapPath+" ") }) && name != "echo":
		sh.obscure("bootstrap.sh is called through another command, so its options were left out.")
	}
}

func (sh *shell) sourceFile(name string) {
	if script, ok := sh.files[name]; ok {
		sh.source(string(script))
	} else {
		sh.variables[foreignVariables] = unknowable
	}
	// The helper gathers the flags in an array, which is not followed.
	if env, ok := sh.files[eksctlEnv]; ok && name == eksctlHelper {
		sh.assignValue("KUBELET_EXTRA_ARGS", eksctlCall(string(env)).kubeletArgs)
	}
}

// noteWrites remembers a file that cat, tee or echo fills with known text.
func (sh *shell) noteWrites(args []string, redirects []*syntax.Redirect) {
	content, target, appending := unknowable, "", false
	name := path.Base(args[0])
	switch name {
	case "echo":
		content = strings.Join(args[1:], " ") + "\n"
	case "tee":
		target, appending = args[len(args)-1], slices.Contains(args, "-a")
	}
	for _, r := range redirects {
		switch {
		case r.Hdoc != nil && (name == "cat" || name == "tee"):
			content = sh.document(r)
		case (r.Op == syntax.RdrOut || r.Op == syntax.AppOut) && r.N == nil && target == "":
			target, appending = sh.expand(r.Word), r.Op == syntax.AppOut
		}
	}
	if target == "" || !known(target) {
		return
	}
	sh.noteSideEffects([]string{"tee", target})
	if sh.doubt > 0 {
		content = unknowable
	}
	if !appending {
		delete(sh.files, target)
	}
	sh.files[target] = append(sh.files[target], content...)
}

// noteSideEffects spots commands that change the Node in ways that cannot be worked out.
func (sh *shell) noteSideEffects(args []string) {
	name, line := path.Base(args[0]), strings.Join(args[1:], " ")
	mentions := func(fragments ...string) bool {
		return slices.ContainsFunc(fragments, func(f string) bool { return strings.Contains(line, f) })
	}
	movesTo := func(dir string) bool {
		onto := func(arg string) bool { return strings.TrimSuffix(arg, "/") == dir }
		return (name == "mount" || name == "ln") && slices.ContainsFunc(args, onto) || name == "echo" && mentions(" "+dir+" ")
	}
	switch {
	case movesTo(kubeletDir):
		sh.leaveOut("A script mounts something on /var/lib/kubelet, so ephemeral-storage may differ. Set its resources tag if it does.")
	case movesTo(containerdDir):
		sh.leaveOut("A script mounts something on /var/lib/containerd. If that is a local disk, images do not survive a stop.")
	case mentions("nr_hugepages"):
		sh.leaveOut("A script sets huge pages aside, so allocatable memory may be lower. Set its resources tag if it is.")
	case slices.Contains([]string{"tee", "sed", "jq", "mv", "cp"}, name) &&
		mentions("kubelet-config.json", "/etc/kubernetes/kubelet/config.json", "kubelet.service", "/etc/eks/kubelet/environment"):
		sh.obscure("A script edits the kubelet's own files, and those edits were left out.")
	}
}

func (sh *shell) setUpLocalDisks(args []string) {
	if len(args) == 0 {
		return
	}
	if sh.doubt > 0 {
		sh.leaveOut("Local disks are set up under a condition, so the EBS volume is assumed.")
		return
	}
	for _, arg := range args {
		if slices.Contains([]string{"raid0", "raid10", "mount"}, arg) || !known(arg) {
			sh.setLocalDisks(arg)
		}
	}
	none := slices.Contains(args, "--no-bind-mounts")
	sh.LocalDisks.Kubelet = sh.LocalDisks.Kubelet && !none && !slices.Contains(args, "--no-bind-kubelet")
	sh.LocalDisks.Images = sh.LocalDisks.Images && !none && !slices.Contains(args, "--no-bind-containerd")
}
