// Package soak runs two replicas of the built binary for a long time, under
// random work and random faults, and checks that no promise was broken and that
// nothing has leaked. The control plane is real; AWS and the nodes are simulated.
package soak
