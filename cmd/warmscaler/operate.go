package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/warmscaler/warmscaler/inspect"
	"github.com/warmscaler/warmscaler/internal/cluster"
)

// readTimeout ends a command that only reads, should AWS or the cluster hang.
const readTimeout = 2 * time.Minute

func addOperatorCommands(root *cobra.Command, env *environment) {
	root.AddCommand(newStatusCommand(env), newDoctorCommand(env), newUninstallCommand(env), newCertificateCommand())
	addVersion(root)
}

// installation opens what the shared flags name. Without --namespace, it takes
// the one that holds warmscaler's Lease.
func (e *environment) installation(ctx context.Context) (t inspect.Target, err error) {
	if t.Discovery, t.Settings, err = e.groups(); err != nil {
		return t, err
	}
	if t.Cloud, err = e.cloud(ctx, nil); err != nil {
		return t, err
	}
	if t.Client, t.Namespace, err = e.cluster(ctx); err != nil || e.namespace != "" {
		return t, err
	}
	// A failure shows again, in context, when the command reads the Lease.
	if leases, _ := cluster.Leases(ctx, t.Client, t.Namespace); len(leases) > 0 {
		t.Namespace = leases[0].Namespace
	}
	return t, nil
}
