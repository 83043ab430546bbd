package userdata

import (
	"errors"
	"maps"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxSteps and maxDepth bound the following of functions and of files that call each other.
	maxSteps     = 100_000
	maxDepth     = 200
	stepsPerFile = 100
)

// shell follows scripts as far as their text alone decides what they do. It
// knows the variables that they set and the files that they write.
type shell struct {
	*reader
	scope
	files map[string][]byte

	// doubt counts the enclosing branches and loops, which may or may not run.
	doubt        int
	depth, steps int

	// calls holds the arguments of each call of bootstrap.sh.
	calls []bootstrapCall
	edits bootstrapEdits
	// nodeadmArgs holds the arguments of a script's own call of nodeadm.
	nodeadmArgs string
}

// scope is what one script keeps to itself.
type scope struct {
	variables map[string]string
	exported  map[string]bool
	functions map[string]*syntax.Stmt
}

func newShell(r *reader) *shell { return &shell{reader: r, files: map[string][]byte{}} }

// runScript follows a script in a process of its own, which inherits what is
// exported, and environment on top of that.
func (sh *shell) runScript(text string, environment map[string]string) {
	outer := sh.scope
	sh.scope = scope{map[string]string{}, map[string]bool{}, map[string]*syntax.Stmt{}}
	for name := range outer.exported {
		sh.steps++
		sh.variables[name], sh.exported[name] = outer.variables[name], true
	}
	for name, value := range environment {
		sh.variables[name] = value
		if syntax.ValidName(name) {
			sh.exported[name] = true
		}
	}
	sh.source(text)
	sh.scope = outer
}

// source follows a script in the current scope.
func (sh *shell) source(text string) {
	if sh.steps += stepsPerFile; !sh.step() {
		return
	}
	if sh.depth > 0 {
		text = sh.spend(text)
	}
	sh.BootGate = sh.BootGate || gatesBoot(text)
	// A shell minds no encoding, and a comment in Latin-1 must not end the script.
	text = strings.ToValidUTF8(strings.ReplaceAll(text, unknowable, unknowableInShell), "?")
	// The loop runs to its end: the parser repeats an error even if told to stop.
	for statement, err := range syntax.NewParser().StmtsSeq(shallowReader{strings.NewReader(text)}) {
		if err != nil {
			sh.obscure("A script in the user data is not valid shell; it was read only up to the error.")
		} else {
			sh.statement(statement)
		}
	}
}

func (sh *shell) step() bool {
	if sh.steps++; sh.steps > maxSteps || sh.expanded > maxExpansion || sh.depth > maxDepth {
		sh.obscure("A script in the user data is too intricate to follow to its end.")
		return false
	}
	return true
}

func (sh *shell) statements(list ...*syntax.Stmt) {
	for _, statement := range list {
		sh.statement(statement)
	}
}

// perhaps follows statements that may not run.
func (sh *shell) perhaps(list ...*syntax.Stmt) {
	sh.doubt++
	sh.statements(list...)
	sh.doubt--
}

func (sh *shell) statement(statement *syntax.Stmt) {
	if statement == nil || !sh.step() {
		return
	}
	sh.depth++
	defer func() { sh.depth-- }()
	switch c := statement.Cmd.(type) {
	case *syntax.CallExpr:
		sh.call(c, statement.Redirs)
	case *syntax.DeclClause:
		sh.declare(c)
	case *syntax.FuncDecl:
		if c.Name != nil {
			sh.functions[c.Name.Value] = c.Body
		}
	case *syntax.Block:
		sh.statements(c.Stmts...)
	case *syntax.Subshell:
		sh.perhaps(c.Stmts...) // It runs, but what it sets does not outlast it.
	case *syntax.TimeClause:
		sh.statement(c.Stmt)
	case *syntax.BinaryCmd:
		sh.binary(c)
	default:
		sh.branches(c)
	}
}

func (sh *shell) binary(c *syntax.BinaryCmd) {
	if c.Op != syntax.Pipe {
		sh.statement(c.X)
		sh.perhaps(c.Y)
		return
	}
	// In "cat <<EOF | tee FILE", the second command takes over the document.
	if call, ok := c.Y.Cmd.(*syntax.CallExpr); ok && len(c.X.Redirs) > 0 && c.X.Redirs[0].Hdoc != nil {
		sh.call(call, append(c.X.Redirs[:1:1], c.Y.Redirs...))
		return
	}
	sh.statements(c.X, c.Y)
}

func (sh *shell) branches(command syntax.Command) {
	switch c := command.(type) {
	case *syntax.IfClause:
		sh.statements(c.Cond...)
		sh.perhaps(c.Then...)
		for c = c.Else; c != nil; c = c.Else {
			sh.perhaps(c.Cond...)
			sh.perhaps(c.Then...)
		}
	case *syntax.WhileClause:
		sh.statements(c.Cond...)
		sh.perhaps(c.Do...)
	case *syntax.ForClause:
		if loop, ok := c.Loop.(*syntax.WordIter); ok {
			sh.variables[loop.Name.Value] = unknowable
		}
		sh.perhaps(c.Do...)
	case *syntax.CaseClause:
		for _, item := range c.Items {
			sh.perhaps(item.Stmts...)
		}
	}
}

func (sh *shell) declare(c *syntax.DeclClause) {
	for _, a := range c.Args {
		sh.assign(a)
		if a.Name != nil && c.Variant.Value == "export" {
			sh.exported[a.Name.Value] = true
		}
	}
}

func (sh *shell) assign(a *syntax.Assign) {
	if a.Name == nil || a.Naked {
		return
	}
	name, value := a.Name.Value, sh.expand(a.Value)
	switch {
	case a.Array != nil || a.Index != nil:
		value = unknowable
	case a.Append:
		value = sh.spend(sh.variables[name]) + value
	}
	sh.assignValue(name, value)
}

func (sh *shell) assignValue(name, value string) {
	if old, wasSet := sh.variables[name]; sh.doubt > 0 && (value != old || !wasSet) {
		value = eitherOf(old, value)
	}
	sh.variables[name] = value
}

// eitherOf returns what is certain of a variable that has one of two values.
// Scripts often add to a list under a condition, which leaves its start certain.
func eitherOf(old, value string) string {
	added, extended := strings.CutPrefix(value, old)
	if extended && old != "" && strings.IndexAny(added, ", ") == 0 {
		return old + added[:1] + unknowable
	}
	return unknowable
}

// within follows a function or a prefix's assignments, and then restores the variables named.
func (sh *shell) within(temporary map[string]string, follow func()) {
	saved := map[string]string{}
	for name := range temporary {
		if value, ok := sh.variables[name]; ok {
			saved[name] = value
		}
	}
	maps.Copy(sh.variables, temporary)
	follow()
	for name := range temporary {
		delete(sh.variables, name)
	}
	maps.Copy(sh.variables, saved)
}

// shallowReader fails once the parser that reads from it has recursed too
// deeply. The parser has no limit of its own, and a stack overflow is fatal.
type shallowReader struct{ *strings.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	const maxFrames = 4000
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errors.New("nested too deeply")
	}
	return r.Reader.Read(p)
}

// gatesBoot reports whether a script asks if its instance is being warmed.
func gatesBoot(script string) bool {
	return strings.Contains(script, "target-lifecycle-state") ||
		(strings.Contains(script, "Warmed") && strings.Contains(script, "LifecycleState"))
}
