package main

import "github.com/spf13/cobra"

func addOperatorCommands(root *cobra.Command, _ *environment) {
	root.AddCommand(newCertificateCommand())
	addVersion(root)
}
