package main

import "github.com/spf13/cobra"

func addOperatorCommands(*cobra.Command, *environment) {}
