// Package bench measures the built binary as a process, over real gRPC, beside
// an empty gRPC server and, if $PEER names its binary, the in-tree AWS provider
// behind its upstream gRPC wrapper.
//
// AWS is simulated, so the figures compare providers and say nothing of AWS.
// Each benchmark runs its scenario once and reports its own metrics.
package bench
