package userdata

import (
	"encoding/base64"
	"strings"

	"go.yaml.in/yaml/v3"
)

type cloudConfig struct {
	Files []struct {
		Path     string `yaml:"path"`
		Content  string `yaml:"content"`
		Encoding string `yaml:"encoding"`
	} `yaml:"write_files"`
	BootCommands []command `yaml:"bootcmd"`
	Commands     []command `yaml:"runcmd"`
}

// command is a line of shell, which cloud-config also takes as a list of words.
type command string

func (c *command) UnmarshalYAML(node *yaml.Node) error {
	var words []string
	if node.Kind != yaml.SequenceNode {
		return node.Decode((*string)(c))
	}
	err := node.Decode(&words)
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	*c = command(strings.Join(words, " "))
	return err
}

func (r *reader) readCloudConfig(text string) {
	configs, ok := decodeYAML[cloudConfig](text)
	if !ok {
		r.obscure("A cloud-config in the user data is not valid YAML or has a field of the wrong type; some of it was not read.")
	}
	for _, config := range configs {
		for _, file := range config.Files {
			content, err := r.decodeFile(r.spend(file.Content), file.Encoding)
			if err != nil {
				r.obscure("A file in the user data's cloud-config is damaged, so it was not read.")
				continue
			}
			r.shell.files[file.Path] = []byte(content)
		}
		for _, commands := range [][]command{config.BootCommands, config.Commands} {
			var script strings.Builder
			for _, line := range commands {
				script.WriteString(r.spend(string(line)) + "\n")
			}
			r.shell.runScript(script.String(), nil)
		}
	}
}

func (r *reader) decodeFile(content, encoding string) (string, error) {
	data := []byte(content)
	if encoding = strings.ToLower(encoding); strings.Contains(encoding, "b64") || strings.Contains(encoding, "base64") {
		var err error
		if data, err = base64.StdEncoding.DecodeString(strings.TrimSpace(content)); err != nil {
			return "", err
		}
	}
	return r.unpack(data)
}
