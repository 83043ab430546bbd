package server

import (
	"slices"
	"strings"
	"testing"

	"github.com/warmscaler/warmscaler/nodegroups"
)

func warmGroup(name string, warm int) *nodegroups.Group {
	g := group(name, nil)
	g.NodeGroups[0].Warm = warm
	return g
}

// expanderRequest offers three nodes from each group, as the generation would.
func (g generation) expanderRequest(pods []message, groups ...string) message {
	var parts []message
	for _, id := range groups {
		option := []message{text(1, id), varint(2, 3), text(3, "debug")}
		template := fields(text(1, id), nested(2, nested(1, text(1, "template"))))
		for _, pod := range pods {
			if g.old {
				option = append(option, nested(4, pod))
			}
			if g.current {
				option = append(option, nested(5, pod))
			}
		}
		parts = append(parts, nested(1, option...))
		if g.old {
			parts = append(parts, nested(2, template))
		}
		if g.current {
			parts = append(parts, nested(3, template))
		}
	}
	return fields(parts...)
}

func TestExpanderKeepsTheWarmestOptions(t *testing.T) {
	w := newWorld(warmGroup("cold", 0), warmGroup("one", 1), warmGroup("two", 2), warmGroup("three", 3), warmGroup("nine", 9))
	conn := connect(t, w, (*Server).ServeExpander)
	for offered, want := range map[string]string{
		"cold one three nine": "three nine",
		"one cold two":        "one two",
		"cold unknown":        "cold unknown",
	} {
		for _, g := range generations {
			request := g.expanderRequest([]message{nested(1, text(1, "pod"))}, strings.Fields(offered)...)
			var got []string
			for _, option := range call(t, conn, expanderService+"BestOptions", request).all(1) {
				got = append(got, string(option.get(1)))
			}
			if !slices.Equal(got, strings.Fields(want)) {
				t.Errorf("%s: of %q it kept %q, want %q", g.releases, offered, got, want)
			}
		}
	}
}

func TestExpanderTakesAThousandPods(t *testing.T) {
	conn := connect(t, newWorld(warmGroup("warm", 3), warmGroup("cold", 0)), (*Server).ServeExpander)
	pods := slices.Repeat([]message{text(1, strings.Repeat("x", 4<<10))}, 1000)
	reply := call(t, conn, expanderService+"BestOptions", generations[2].expanderRequest(pods, "cold", "warm"))
	if string(reply.get(1).get(1)) != "warm" || len(reply) > 100 {
		t.Errorf("got %d bytes that name %q, want only the warm option", len(reply), reply.get(1).get(1))
	}
}

func TestExpanderSkipsFieldsItDoesNotKnowAndRefusesCutRequests(t *testing.T) {
	conn := connect(t, newWorld(warmGroup("warm", 3), warmGroup("some", 1)), (*Server).ServeExpander)
	option := func(id string) message {
		return nested(1, double(9, 1), text(1, id), varint(10, 1), varint(2, 3), text(11, "x"))
	}
	request := fields(double(7, 1), option("some"), varint(8, 1), option("warm"))
	if kept := call(t, conn, expanderService+"BestOptions", request).all(1); len(kept) != 1 || string(kept[0].get(1)) != "warm" {
		t.Errorf("kept %q, want only warm", kept)
	}
	for cut := 1; cut < len(option("warm")); cut++ {
		if _, err := tryCall(t, conn, expanderService+"BestOptions", request[:len(request)-cut]); err == nil {
			t.Errorf("a request that lacks its last %d bytes was accepted", cut)
		}
	}
}
