package userdata

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Expression is a maxPodsExpression. It is CEL, whose integer arithmetic,
// comparisons and conditions read the same as the shell's.
type Expression struct{ tree syntax.ArithmExpr }

const maxExpressionLength = 1000

// commonGround matches what CEL and the shell agree on.
var commonGround = regexp.MustCompile(`^(\s|\b(default_enis|ips_per_eni|max_pods|0|[1-9][0-9]*)\b|[<>=!]=|&&|\|\||[-+*/%<>?:()])+$`)

// parseExpression returns nil for one that it cannot evaluate.
func parseExpression(text string) *Expression {
	if len(text) > maxExpressionLength || !commonGround.MatchString(text) {
		return nil
	}
	tree, err := syntax.NewParser().Arithmetic(strings.NewReader(text))
	if err != nil || tree == nil {
		return nil
	}
	return &Expression{tree}
}

// Eval returns the result for an instance type. Like nodeadm, it falls back on
// maxPods if there is no positive one.
func (e *Expression) Eval(enis, addressesPerENI, maxPods int) int {
	env := expand.ListEnviron("default_enis="+strconv.Itoa(enis), "ips_per_eni="+strconv.Itoa(addressesPerENI), "max_pods="+strconv.Itoa(maxPods))
	if n, err := expand.Arithm(&expand.Config{Env: env}, e.tree); err == nil && n > 0 {
		return n
	}
	return maxPods
}
