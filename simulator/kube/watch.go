package kube

import (
	"fmt"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

// watcher queues without bound, so a slow reader loses nothing and holds up no
// writer. The cluster's lock guards its queue.
type watcher struct {
	table  *table
	client *Client
	filter filter
	queue  []watch.Event

	wake     chan struct{}
	result   chan watch.Event
	stopped  chan struct{}
	stopOnce sync.Once
}

// watch starts after the given resource version, or with the present objects if there is none.
func (t *table) watch(client *Client, f filter, resourceVersion string) (*watcher, error) {
	w := &watcher{
		table: t, client: client, filter: f,
		wake: make(chan struct{}, 1), result: make(chan watch.Event), stopped: make(chan struct{}),
	}
	switch since, _ := strconv.Atoi(resourceVersion); {
	case since == 0:
		for _, obj := range t.matching(f) {
			w.offer(change{after: obj})
		}
	case since < t.compacted:
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", since, t.compacted))
	default:
		for _, past := range t.history {
			if past.revision > since {
				w.offer(past)
			}
		}
	}
	t.watchers[w] = struct{}{}
	go w.deliver()
	return w, nil
}

// offer reports an object that starts or ceases to match as added or deleted.
func (w *watcher) offer(c change) {
	switch was, is := w.filter.matches(c.before), w.filter.matches(c.after); {
	case was && is:
		w.queue = append(w.queue, watch.Event{Type: watch.Modified, Object: c.after})
	case is:
		w.queue = append(w.queue, watch.Event{Type: watch.Added, Object: c.after})
	case was:
		last := clone(c.before)
		last.SetResourceVersion(strconv.Itoa(c.revision))
		w.queue = append(w.queue, watch.Event{Type: watch.Deleted, Object: last})
	default:
		return
	}
	w.nudge()
}

func (w *watcher) nudge() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *watcher) deliver() {
	defer close(w.result)
	defer w.client.locked(func() { delete(w.table.watchers, w) })
	for {
		select {
		case <-w.wake:
		case <-w.stopped:
			return
		}
		var batch []watch.Event
		w.client.locked(func() {
			if !w.client.frozen {
				batch, w.queue = w.queue, nil
			}
		})
		for _, event := range batch {
			select {
			case w.result <- *event.DeepCopy():
			case <-w.stopped:
				return
			}
		}
	}
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.result }

func (w *watcher) Stop() { w.stopOnce.Do(func() { close(w.stopped) }) }
