// Package e2e holds the scenarios that run the built binary against a real
// control plane. They have the build tag e2e; `make e2e` runs them.
package e2e
