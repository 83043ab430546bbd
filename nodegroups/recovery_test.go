package nodegroups

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/simulator"
	"github.com/warmscaler/warmscaler/simulator/kube"
)

// killAfterWrite kills the replica as its nth write, to AWS or the cluster, takes effect.
func (p *replica) killAfterWrite(n int32) {
	var writes atomic.Int32
	count := func() {
		if writes.Add(1) == n {
			p.kill()
		}
	}
	p.rig.After("", func(c simulator.Call) {
		if c.Write {
			count()
		}
	})
	p.client.AfterWrite(func(kube.Request) error {
		count()
		return nil
	})
}

func TestCrashAfterAnyWriteIsMadeGood(t *testing.T) {
	for name, group := range map[string]simulator.Group{
		"terminate": {Desired: 3, Hooks: slowHook},
		"reuse":     reusing(3),
		"weighted":  {Desired: 12, Max: 40, Mixed: weighted(4)},
		"cancel":    {Desired: 3},
	} {
		for _, heir := range []string{"a", "b"} {
			for n := int32(1); n <= 10; n++ {
				t.Run(fmt.Sprintf("%s/heir %s/write %d", name, heir, n), func(t *testing.T) {
					scenario(t, simulator.Options{Seed: uint64(n), Switches: unforgiving}, group, func(r *rig) {
						r.crashAndRepeat(name == "cancel", heir, n)
					})
				})
			}
		}
	}
}

// crashAndRepeat kills replica a in the middle of a deletion, which Cluster
// Autoscaler then repeats with the heir until it succeeds.
func (r *rig) crashAndRepeat(placeholder bool, heir string, write int32) {
	all, desired := r.serving(), r.Group(workers).Desired
	r.must(r.Protect(instanceOf(all[0]), true))
	victims, left := func(*replica) []string { return all[2:] }, all[2:]
	if placeholder {
		r.FailLaunches(simulator.LaunchFailure{})
		r.must(r.SetDesired(workers, desired+1))
		victims, left = (*replica).placeholders, nil
	} else {
		desired -= desired / 3
	}
	time.Sleep(staleFor)

	p := r.start("a")
	p.killAfterWrite(write)
	_ = p.delete(victims(p)...) // The caller may or may not hear of success.
	for range 30 {
		if !p.dead.Load() {
			time.Sleep(time.Second)
		}
	}
	p.kill()

	p = r.start(heir)
	for tries := 0; p.delete(victims(p)...) != nil; tries++ {
		if tries > 15 {
			r.t.Fatal("the heir keeps refusing")
		}
	}
	r.wantSettled(desired, left...)
	r.wantProtected(all[0])
}

func TestReplicasTakeTurns(t *testing.T) {
	scenario(t, simulator.Options{Switches: unforgiving}, simulator.Group{Desired: 3}, func(r *rig) {
		a, b := r.start("a"), r.start("b")
		b.client.FreezeWatches()
		r.Inject(simulator.Fault{Latency: 100 * time.Millisecond})
		errs := make(chan error, 4)
		for _, p := range []*replica{a, b, a, b} {
			go func() { errs <- p.increase(1) }()
		}
		for range 4 {
			r.must(<-errs)
		}
		r.wantSettled(7)
		r.wantProtected()
	})
}

func TestProtectionComesOffAGroupThatIsNoLongerOurs(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 2}, func(r *rig) {
		p := r.start("a")
		r.must(p.increase(1))
		p.kill()
		r.UpdateGroup(workers, func(g *simulator.Group) { g.Tags = nil })

		p = r.start("b")
		r.wantSettled(3)
		r.wantProtected()
		if groups := p.Snapshot().Groups(); len(groups) > 0 {
			r.t.Errorf("the snapshot holds %v", groups)
		}
	})
}

func TestRecordOfADeletedGroupGoes(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 2}, func(r *rig) {
		p := r.start("a")
		r.must(p.increase(1))
		r.DeleteGroup(workers)
		time.Sleep(time.Minute)
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(r.records())+len(p.states) > 0 {
			r.t.Errorf("records %v and states %v are left", r.records(), p.states)
		}
	})
}

func TestOutcomeIsKeptThroughAClusterOutage(t *testing.T) {
	scenario(t, simulator.Options{Switches: unforgiving}, simulator.Group{Desired: 2}, func(r *rig) {
		p := r.start("a")
		var restore func()
		r.once(setDesired, func() { restore = p.client.CutOff() })
		r.must(p.increase(1))
		if got := p.target(); got != 3 {
			r.t.Errorf("the target is %d, want 3", got)
		}
		time.Sleep(time.Minute)
		restore()
		r.wantSettled(3)
		r.wantProtected()
	})
}

func TestIntentFormatVersion1(t *testing.T) {
	const stored = `{"owner":"a","expires":"2027-01-02T03:04:05Z",` +
		`"pending":{"method":"scale-in","from":3,"to":2,"victims":{"i-1":"uid/1"}},` +
		`"desired":3,"writtenAt":"2027-01-02T03:04:05Z","superseded":{"4":"2027-01-02T03:04:05Z"},` +
		`"leaving":{"i-2":{"since":"2027-01-02T03:04:05Z","terminateAt":"2027-01-02T03:04:05Z","toPool":true,"mark":"uid/2"}},` +
		`"launched":[{"id":"i-3","zone":"a","at":"2027-01-02T03:04:05Z"}],` +
		`"guard":{"up":true,"protected":["i-4"],"complete":true,"exposed":["i-1"],"slack":1,"liftedAt":"2027-01-02T03:04:05Z"}}`
	at := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	want := intent{
		Owner: "a", Expires: at,
		Pending: &write{Method: byScaleIn, From: 3, To: 2, Victims: map[cloud.InstanceID]drainMark{"i-1": "uid/1"}},
		Desired: 3, WrittenAt: at, Superseded: map[int]time.Time{4: at},
		Leaving:  map[cloud.InstanceID]departure{"i-2": {Since: at, TerminateAt: at, ToPool: true, Mark: "uid/2"}},
		Launched: []launched{{ID: "i-3", Zone: "a", At: at}},
		Guard:    guard{Up: true, Protected: []cloud.InstanceID{"i-4"}, Complete: true, Exposed: []cloud.InstanceID{"i-1"}, Slack: 1, LiftedAt: at},
	}
	var got intent
	if err := json.Unmarshal([]byte(stored), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("intent (-want +got):\n%s", diff)
	}
}
