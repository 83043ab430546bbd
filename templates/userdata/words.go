package userdata

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The library's own expansion would compute on the unknowable mark, as in
// ${#ID} or ${ID%%-*}, and so turn it into something that looks certain.

var (
	escapeBare    = regexp.MustCompile(`(?s)\\(.)`)
	escapeQuoted  = regexp.MustCompile("\\\\([$`\"\\\\])")
	escapeHeredoc = regexp.MustCompile("\\\\([$`\\\\])")
)

// fieldBreak marks where an unquoted variable splits a word.
const fieldBreak = "\x1f"

// unknowableInShell replaces the mark in a script. The parser would skip the
// mark, and so join what lies on either side of it.
const unknowableInShell = "$(:)"

// verbatim returns quoted text, with the mark back in place.
func verbatim(text string) string { return strings.ReplaceAll(text, unknowableInShell, unknowable) }

// expand returns a word's value, as in an assignment.
func (sh *shell) expand(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	return sh.expandParts(word.Parts, escapeBare, false)
}

// fields returns a command's arguments.
func (sh *shell) fields(words []*syntax.Word) []string {
	var fields []string
	for i, word := range words {
		text := sh.expandParts(word.Parts, escapeBare, true)
		trailing := i == len(words)-1 && len(fields) > 0 && !strings.HasPrefix(fields[len(fields)-1], "-")
		if text == unknowable && spreads(word.Parts, trailing) {
			text += fieldBreak + unknowable
		}
		if _, bare := word.Parts[0].(*syntax.ParamExp); text == "" && !bare {
			fields = append(fields, "")
		}
		fields = append(fields, strings.FieldsFunc(text, func(r rune) bool { return string(r) == fieldBreak })...)
	}
	return fields
}

// spreads reports whether an unknown word is taken for several. A list is, as in
// "$@". So is an unquoted word that is trailing: last, and no option's value.
func spreads(parts []syntax.WordPart, trailing bool) bool {
	return slices.ContainsFunc(parts, func(part syntax.WordPart) bool {
		switch p := part.(type) {
		case *syntax.DblQuoted:
			return spreads(p.Parts, false)
		case *syntax.ParamExp:
			index, _ := p.Index.(*syntax.Word)
			return trailing || p.Param != nil && p.Param.Value == "@" || index != nil && index.Lit() == "@"
		default:
			return trailing
		}
	})
}

// document returns the text of a here-document.
func (sh *shell) document(r *syntax.Redirect) string {
	text := verbatim(r.Hdoc.Lit())
	if delimiter := r.Word.Lit(); delimiter != "" && !strings.Contains(delimiter, `\`) {
		text = sh.expandParts(r.Hdoc.Parts, escapeHeredoc, false)
	}
	if r.Op == syntax.DashHdoc {
		text = leadingTabs.ReplaceAllString(text, "")
	}
	return text
}

var (
	leadingTabs = regexp.MustCompile(`(?m)^\t+`)
	splitFields = strings.NewReplacer(" ", fieldBreak, "\t", fieldBreak, "\n", fieldBreak)
)

func (sh *shell) expandParts(parts []syntax.WordPart, escapes *regexp.Regexp, split bool) string {
	var out strings.Builder
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			out.WriteString(escapes.ReplaceAllString(sh.spend(p.Value), "$1"))
		case *syntax.SglQuoted:
			out.WriteString(verbatim(sh.spend(p.Value)))
		case *syntax.DblQuoted:
			out.WriteString(sh.expandParts(p.Parts, escapeQuoted, false))
		case *syntax.ParamExp:
			value := sh.parameter(p)
			if split {
				value = splitFields.Replace(value)
			}
			out.WriteString(value)
		default:
			out.WriteString(unknowable)
		}
	}
	return out.String()
}

// parameter expands $NAME, ${NAME} and ${NAME:-default}. A variable that the
// script has not set may come from a file on the image, so it is unknown.
func (sh *shell) parameter(p *syntax.ParamExp) string {
	if p.Param == nil || p.Excl || p.Length || p.Index != nil || p.Slice != nil || p.Repl != nil {
		return unknowable
	}
	value, set := sh.variables[p.Param.Value]
	switch {
	case p.Exp == nil && set:
		return sh.spend(value)
	case p.Exp == nil || sh.variables[foreignVariables] != "" && !set:
		return unknowable
	case p.Exp.Op != syntax.DefaultUnsetOrNull && p.Exp.Op != syntax.AssignUnsetOrNull:
		return unknowable
	case value == "":
		return sh.expand(p.Exp.Word)
	default:
		return sh.spend(value)
	}
}

// foreignVariables is set, as no script could, once a file that we cannot see has been sourced.
const foreignVariables = " sourced"

// maxExpansion bounds the text that variables, functions and YAML aliases may multiply to.
const maxExpansion = 8 * maxSize

// spend returns text while there is room for more expansion, and the unknowable mark after.
func (r *reader) spend(text string) string {
	if r.expanded += len(text); r.expanded > maxExpansion {
		r.obscure("A script in the user data is too intricate to follow to its end.")
		return unknowable
	}
	return text
}
