package termination_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"k8s.io/client-go/tools/cache"

	"github.com/warmscaler/warmscaler/internal/attachments"
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/hooks"
	"github.com/warmscaler/warmscaler/nodegroups"
	"github.com/warmscaler/warmscaler/simulator"
	"github.com/warmscaler/warmscaler/simulator/kube"
	"github.com/warmscaler/warmscaler/simulator/nodes"
	"github.com/warmscaler/warmscaler/simulator/workload"
	"github.com/warmscaler/warmscaler/termination"
)

const group = "web"

// setup describes a world. By default it has one group of two nodes.
type setup struct {
	group    simulator.Group
	switches simulator.Switches
	delays   simulator.Delays
	machine  func(*nodes.Machine)
	queue    bool
	dryRun   bool
	// noForceDetach is kube-controller-manager's --disable-force-detach-on-timeout.
	noForceDetach bool
}

// world is a simulated AWS and cluster, with the controller running on them.
type world struct {
	t       *testing.T
	setup   setup
	aws     *simulator.AWS
	cluster *kube.Cluster
	admin   *kube.Client
	nodes   *nodes.Fleet
	// process is the one started last.
	*process

	log     *logrus.Logger
	entries *test.Hook

	mu       sync.Mutex
	releases map[string]release
}

// release is what was on an instance's node when its hold was completed.
type release struct {
	at   time.Time
	left []string
}

// simulate runs a scenario in a bubble, where minutes cost nothing.
func simulate(t *testing.T, s setup, scenario func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, setup: s, cluster: kube.NewCluster(), releases: map[string]release{}}
		w.log, w.entries = test.NewNullLogger()
		w.admin = w.cluster.Client()
		w.startWorld()
		t.Cleanup(w.dumpOnFailure)
		w.start()
		w.create(workload.CSINodePlugin())
		time.Sleep(5 * time.Second)
		scenario(w)
	})
}

func (w *world) startWorld() {
	s := w.setup
	w.aws = simulator.New(simulator.Options{Switches: s.switches, Delays: s.delays})
	if s.group.Name = group; s.group.Desired == 0 {
		s.group.Desired = 2
	}
	w.aws.AddGroup(s.group)
	if s.queue {
		w.aws.EnableQueue()
	}
	w.aws.Before("CompleteLifecycleAction", w.witness)
	w.nodes = nodes.New(w.aws, w.cluster.Client(), nodes.Options{})
	if s.machine != nil {
		w.nodes.Configure("", s.machine)
	}
	forceAfter := kube.ForceDetachAfter
	if s.noForceDetach {
		forceAfter = 0
	}
	var running sync.WaitGroup
	w.t.Cleanup(running.Wait)
	running.Go(func() { w.nodes.Run(w.t.Context()) })
	running.Go(func() {
		w.cluster.Run(w.t.Context(), kube.Workloads(), kube.Scheduler(), kube.AttachDetach(forceAfter), kube.NodeLifecycle(kube.NodeMonitorGrace), kube.PodGC())
	})
}

// witness notes, from the cluster itself, what a release leaves behind.
func (w *world) witness(call simulator.Call) {
	id := call.Instances[0]
	if w.action(id).Outcome != simulator.ActionOpen {
		return
	}
	name := w.aws.Instance(id).PrivateDNSName
	left := append(w.workloadsOn(name), w.volumesOn(name)...)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.releases[id] = release{time.Now(), left}
}

func (w *world) dumpOnFailure() {
	if w.t.Failed() {
		for _, e := range w.entries.AllEntries()[:min(len(w.entries.AllEntries()), 40)] {
			w.t.Log(e.Time.Format("04:05.000"), e.Message, e.Data)
		}
	}
}

// process is one run of the controller and all that it leans on.
type process struct {
	client  *kube.Client
	fleet   *nodegroups.Fleet
	metrics *prometheus.Registry

	aws    *simulator.AWS
	dead   atomic.Bool
	cancel context.CancelFunc
}

// start starts a process. prepare may give its client faults first.
func (w *world) start(prepare ...func(*process)) *process {
	ctx, cancel := context.WithCancel(w.t.Context())
	p := &process{client: w.cluster.Client(), metrics: prometheus.NewRegistry(), aws: w.aws, cancel: cancel}
	for _, do := range prepare {
		do(p)
	}
	client := cloud.NewSimulated(&http.Client{Transport: p}, w.aws.Region(), cloud.Options{Log: w.log, DryRun: w.setup.dryRun})
	nodeCache, volumes, events := cluster.NewNodes(p.client), attachments.NewCache(p.client), cluster.NewEvents(p.client, "default", w.log)
	discovery := nodegroups.Discovery{Tags: map[string]string{simulator.DiscoveryTag: ""}}
	p.fleet = nodegroups.New(nodegroups.Config{Cloud: client, Discovery: discovery, Client: p.client, Namespace: "default", Nodes: nodeCache, Identity: "test", Log: w.log})
	keeper := hooks.NewKeeper(client, p.fleet, events, w.log)
	config := termination.Config{
		Cloud: client, Lookups: cloud.NewLookups(client), Fleet: p.fleet, Hooks: keeper,
		Client: p.client, Nodes: nodeCache, Attachments: volumes, Events: events, Log: w.log, Metrics: p.metrics,
	}
	if w.setup.queue {
		config.QueueURL = simulator.QueueURL
	}

	var running sync.WaitGroup
	w.t.Cleanup(func() {
		running.Wait()
		events.Close()
		time.Sleep(time.Minute) // The recorder may be between two tries.
	})
	running.Go(func() { nodeCache.Run(ctx) })
	running.Go(func() { volumes.Run(ctx) })
	w.must(p.fleet.Load(ctx))
	cache.WaitForCacheSync(ctx.Done(), nodeCache.HasSynced)
	for _, run := range []func(context.Context){p.fleet.Run, keeper.Run, termination.New(config).Run} {
		running.Go(func() { run(ctx) })
	}
	w.process = p
	return p
}

func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	if p.dead.Load() {
		return nil, errors.New("the process is dead")
	}
	return p.aws.RoundTrip(r)
}

// kill is kill -9: nothing more leaves the process.
func (p *process) kill() {
	if !p.dead.Swap(true) {
		p.client.CutOff()
		p.cancel()
	}
}

// metric returns the value of a counter or gauge, with the given label value if it has one.
func (w *world) metric(name string, label ...string) float64 {
	families, err := w.metrics.Gather()
	w.must(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && (len(label) == 0 || m.GetLabel()[0].GetValue() == label[0]) {
				return m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return 0
}

// told reports whether an Event with that reason held all the words.
func (w *world) told(reason string, words ...string) bool {
	return slices.ContainsFunc(w.entries.AllEntries(), func(e *logrus.Entry) bool {
		return e.Data["reason"] == reason && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(e.Message, word) })
	})
}
