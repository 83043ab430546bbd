package hooks

import (
	"math/rand/v2"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// firstBeatSpread keeps the heartbeats of a whole pool from coming at once.
const firstBeatSpread = 20 * time.Second

// Expect is [Keeper.Keep] for a caller who knows the instance's past, and so need
// not ask which hook holds it. Until a heartbeat shows otherwise, the action is
// taken to be open, which spares the other hook's owner the question too: for a
// pool of hundreds, those questions would use up every call that AWS allows.
func (k *Keeper) Expect(a cloud.Action, until time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.beats[a.Instance] == nil {
		k.beats[a.Instance] = map[string]*beat{}
	}
	if k.beats[a.Instance][a.Hook] == nil {
		k.beats[a.Instance][a.Hook] = &beat{action: a, open: true, next: time.Now().Add(k.firstBeat(a) + rand.N(firstBeatSpread))}
	}
	k.beats[a.Instance][a.Hook].until = until
}
