package warmpool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/records"
	"github.com/warmscaler/warmscaler/nodegroups"
)

const (
	ledgerKind    = "pool"
	ledgerVersion = 1
)

// page is one group's part of the ledger.
type page map[cloud.InstanceID]history

// Ledger holds the history of every instance in a group with a warm pool. The
// leader writes it, and every replica reads it to decide on reuse.
type Ledger struct{ store *records.Store[page] }

// NewLedger returns a ledger that is kept in namespace, and fills once Run is called.
func NewLedger(client kubernetes.Interface, namespace string) *Ledger {
	return &Ledger{records.New[page](client, namespace, ledgerKind, ledgerVersion, nil)}
}

// Run keeps the ledger current until ctx ends.
func (l *Ledger) Run(ctx context.Context) { l.store.Run(ctx) }

// Objection says why the instance must not return to its pool, if it must not.
// It is the fleet's [nodegroups.Config.Reuse].
func (l *Ledger) Objection(g *nodegroups.Group, id cloud.InstanceID) string {
	limits := g.Settings.WarmPool
	h, known := l.store.Get(g.Name).Value[id]
	switch {
	case !limits.Enabled:
		return "warmscaler's warm pool support is switched off for the group, so its Node would come back cordoned"
	case limits.MaxReuses == 0:
		return "the group allows no reuse"
	case limits.MaxReuses > 0 && !known:
		return "its number of reuses is not known yet"
	case limits.MaxReuses > 0 && h.Returns >= limits.MaxReuses:
		return fmt.Sprintf("it has reached the group's limit on reuses, %d", limits.MaxReuses)
	case limits.MaxAge > 0 && h.Born.IsZero():
		return "its age is not known yet"
	case limits.MaxAge > 0 && time.Since(h.Born) >= limits.MaxAge:
		return fmt.Sprintf("it is older than the group's limit of %s", limits.MaxAge)
	default:
		return ""
	}
}

// save stores the group's page, or removes it if it is empty.
func (l *Ledger) save(ctx context.Context, group string, p page) error {
	err := l.write(ctx, group, p)
	if errors.Is(err, records.ErrConflict) {
		// The last leader's last write. Ours is based on later sightings.
		err = l.write(ctx, group, p)
	}
	return err
}

func (l *Ledger) write(ctx context.Context, group string, p page) error {
	old := l.store.Get(group)
	switch {
	case len(p) == 0 && old.Revision != "":
		return l.store.Delete(ctx, group, old.Revision)
	case maps.Equal(p, old.Value):
		return nil
	default:
		_, err := l.store.Put(ctx, group, p, old.Revision)
		return err
	}
}
