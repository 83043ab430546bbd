package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warmscaler/warmscaler/uninstall"
)

const uninstallTimeout = 15 * time.Minute

func newUninstallCommand(env *environment) *cobra.Command {
	var deployment string
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Take warmscaler's hooks and marks off everything",
		Long: "Take warmscaler's hooks, protection and marks off the selected groups and their Nodes, and delete its state.\n\n" +
			"Held instances carry on. It refuses to start while a replica holds the Lease, and is safe to repeat.",
		Example: "  warmscaler uninstall --stop-deployment=warmscaler/warmscaler \\\n" +
			"    --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/my-cluster",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), uninstallTimeout)
			defer cancel()
			t, err := env.installation(ctx)
			if err != nil {
				return err
			}
			namespace, name, qualified := strings.Cut(strings.TrimSpace(deployment), "/")
			if !qualified {
				namespace, name = t.Namespace, namespace
			}
			result, err := uninstall.Run(ctx, uninstall.Config{
				Cloud:      t.Cloud,
				Client:     t.Client,
				Namespace:  t.Namespace,
				Discovery:  t.Discovery,
				Settings:   t.Settings,
				Deployment: types.NamespacedName{Namespace: namespace, Name: name},
				Log:        env.log,
			})
			if err == nil || result.Groups > 0 {
				fmt.Fprint(cmd.OutOrStdout(), result)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&deployment, "stop-deployment", "", "First scale the Deployment `NAMESPACE/NAME` to zero, and wait for its pods to go.")
	cmd.Flags().BoolVar(&env.dryRun, "dry-run", false, "Show what would be removed, and remove nothing.")
	return cmd
}
