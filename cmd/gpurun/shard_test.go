package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseShard(t *testing.T) {
	for _, c := range []struct{ flag, env, want string }{
		{"2/4", "", "2/4"},
		{" 2 / 4", "", "2/4"},
		{"auto", "CI_NODE_INDEX=1 CI_NODE_TOTAL=3", "1/3"},
		{"AUTO", "BUILDKITE_PARALLEL_JOB=0 BUILDKITE_PARALLEL_JOB_COUNT=2", "1/2"},
		{"auto", "CIRCLE_NODE_INDEX=2 CIRCLE_NODE_TOTAL=3", "3/3"},
		{"auto/5", "JOB_COMPLETION_INDEX=4", "5/5"},
		{
			"auto",
			"SLURM_ARRAY_TASK_ID=14 SLURM_ARRAY_TASK_MIN=10 SLURM_ARRAY_TASK_STEP=2 SLURM_ARRAY_TASK_COUNT=3 " +
				"CI_NODE_INDEX=1",
			"3/3",
		},
		{"auto", "SLURM_ARRAY_TASK_ID=7 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_COUNT=3", "shard 7 is not from 1 to 3"},
		{"auto", "JOB_COMPLETION_INDEX=0", "without a total"},
		{"0/2", "", "not from 1 to 2"},
		{"1", "", "the number of shards"},
		{"half", "", "write it as I/N"},
	} {
		shard, err := parseShard(c.flag, func(name string) string {
			_, value, _ := strings.Cut(" "+c.env, " "+name+"=")
			return strings.Split(value, " ")[0]
		})
		got := fmt.Sprint(shard.Index, "/", shard.Count)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("parseShard(%q) with environment %q = %q, want %q", c.flag, c.env, got, c.want)
		}
	}
}
