package gocmd

import (
	"fmt"
	"slices"
	"strings"
)

// ParseGOFLAGS parses a value of GOFLAGS, skipping flags that are for other go commands.
func ParseGOFLAGS(value string) (Args, error) {
	fields, err := SplitQuoted(value)
	if err != nil {
		return Args{}, fmt.Errorf("GOFLAGS: %w", err)
	}
	args, err := ParseArgs(fields)
	if err != nil {
		return Args{}, fmt.Errorf("GOFLAGS: %w", err)
	}
	return Args{Flags: args.Flags}, nil
}

// commandFlagDefaults has, for each go command that gpurun queries, its flags that go test lacks, with their defaults.
var commandFlagDefaults = map[string]string{
	"env": "-changed=false -u=false -w=false",
	"list": "-compiled=false -deps=false -e=false -export=false -f= -find=false -m=false -retracted=false -reuse= " +
		"-test=false -u=false -versions=false",
}

// overrideGOFLAGS returns args, a go command's name and arguments, with the defaults of its own flags after the name.
// A GOFLAGS entry applies to every command that has a flag of that name, so one that go test ignores, such as -u,
// would otherwise change the query.
func overrideGOFLAGS(args []string) []string {
	return slices.Concat(args[:1], strings.Fields(commandFlagDefaults[args[0]]), args[1:])
}
