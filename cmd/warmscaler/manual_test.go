package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/warmscaler/warmscaler/internal/manual"
	"github.com/warmscaler/warmscaler/internal/settings"
)

func TestTheManualListsTheFlags(t *testing.T) {
	check := func(title string, flags *pflag.FlagSet) {
		var rows [][]string
		flags.VisitAll(func(f *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(f)
			rows = append(rows, []string{manual.Code(strings.TrimSuffix("--"+f.Name+"="+value, "=")), manual.Code(strings.Trim(f.DefValue, "[]")), usage})
		})
		if len(rows) > 0 {
			manual.CheckTable(t, "settings.md", []string{title, "Default", "Meaning"}, rows)
		}
	}
	root := newRootCommand()
	check("Flag of every command", root.PersistentFlags())
	for _, cmd := range root.Commands() {
		check("Flag of `"+cmd.Name()+"`", cmd.LocalNonPersistentFlags())
	}
}

func TestTheManualListsTheTags(t *testing.T) {
	var ours, options [][]string
	for _, tag := range settings.Tags {
		if name, ok := strings.CutPrefix(tag.Key, settings.TemplatePrefix); ok {
			options = append(options, []string{manual.Code(name), tag.Help})
		} else {
			ours = append(ours, []string{manual.Code(tag.Key), manual.Code(tag.Default), tag.Help})
		}
	}
	manual.CheckTable(t, "settings.md", []string{"Tag", "Default", "Meaning"}, ours)
	manual.CheckTable(t, "settings.md", []string{"Option", "Meaning"}, options)
}
