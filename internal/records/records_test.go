package records

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warmscaler/warmscaler/simulator/kube"
)

type note struct {
	Text string `json:"text"`
}

func open(t *testing.T, client *kube.Client) *Store[note] {
	t.Helper()
	s := New[note](client, "ours", "note", 1, nil)
	go s.Run(t.Context())
	synctest.Wait()
	return s
}

func put(t *testing.T, s *Store[note], key, text string) {
	t.Helper()
	if _, err := s.Put(t.Context(), key, note{text}, s.Get(key).Revision); err != nil {
		t.Fatal(err)
	}
}

func TestReplicasShareRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kube.NewCluster()
		a, b := open(t, cluster.Client()), open(t, cluster.Client())
		const key = "Any/Name [at] all"

		put(t, a, key, "hello")
		synctest.Wait()
		if got := b.Get(key).Value.Text; got != "hello" {
			t.Errorf("the other replica reads %q", got)
		}
		if err := b.Delete(t.Context(), key, b.Get(key).Revision); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if got := a.All(); len(got) > 0 {
			t.Errorf("after a delete the other replica has %v", got)
		}
	})
}

func TestStaleWriterLosesAndCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kube.NewCluster()
		lagging := cluster.Client()
		a, b := open(t, cluster.Client()), open(t, lagging)
		thaw := lagging.FreezeWatches()

		for _, text := range []string{"created", "updated"} {
			put(t, a, "key", text)
			if _, err := b.Put(t.Context(), "key", note{"stale"}, b.Get("key").Revision); !errors.Is(err, ErrConflict) {
				t.Fatalf("got %v, want a conflict", err)
			}
			if got := b.Get("key").Value.Text; got != text {
				t.Errorf("after the conflict it reads %q, want %q", got, text)
			}
		}
		put(t, b, "key", "latest")
		thaw()
		synctest.Wait()
		if got := b.Get("key").Value.Text; got != "latest" {
			t.Errorf("old watch events took the record back to %q", got)
		}
	})
}

func stored(version string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ours", Name: "warmscaler-note-2c70e12b7a0646f9", Labels: map[string]string{"warmscaler/record": "note"}},
		Data:       map[string]string{"key": "key", "version": version, "value": `{"text":"kept"}`},
	}
}

func TestStoredFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, kube.NewCluster(stored("1")).Client())
		if got := s.Get("key").Value.Text; got != "kept" {
			t.Errorf("read %q", got)
		}
		put(t, s, "key", "changed")
	})
}

func TestUnknownVersionIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, kube.NewCluster(stored("2")).Client())
		_, err := s.Put(t.Context(), "key", note{}, s.Get("key").Revision)
		if len(s.All()) > 0 || err == nil || !strings.Contains(err.Error(), `format version "2"`) {
			t.Errorf("records %v and error %v, want none and a refusal that names the version", s.All(), err)
		}
	})
}
