package settings

// Tag prefixes: ours, and the one that Cluster Autoscaler's in-tree provider reads.
const (
	Prefix         = "warmscaler/"
	TemplatePrefix = "k8s.io/cluster-autoscaler/node-template/"

	optionsPrefix = TemplatePrefix + "autoscaling-options/"
)

// Tag describes a tag with a fixed key.
type Tag struct {
	Key     string
	Default string
	Help    string

	set func(g *Group, value string) error
}

// field builds a Tag's setter from a parser and the place for its result.
func field[T any](parse func(string) (T, error), place func(*Group) *T) func(*Group, string) error {
	return func(g *Group, value string) error {
		parsed, err := parse(value)
		if err == nil {
			*place(g) = parsed
		}
		return err
	}
}

// override is field for a value that may be absent.
func override[T any](parse func(string) (T, error), place func(*Group) **T) func(*Group, string) error {
	return field(func(value string) (*T, error) {
		parsed, err := parse(value)
		return &parsed, err
	}, place)
}
