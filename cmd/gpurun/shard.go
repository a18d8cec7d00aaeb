package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/report"
)

// shardProviders lists the variables with which each CI system or job scheduler numbers its parallel jobs. Slurm is
// first, since a Slurm array can run inside a CI job.
var shardProviders = []struct {
	indexVariable, countVariable, minIndexVariable, stepVariable string
	baseIndex                                                    int
}{
	{
		indexVariable: "SLURM_ARRAY_TASK_ID", countVariable: "SLURM_ARRAY_TASK_COUNT",
		minIndexVariable: "SLURM_ARRAY_TASK_MIN", stepVariable: "SLURM_ARRAY_TASK_STEP",
	},
	{indexVariable: "JOB_COMPLETION_INDEX"},
	{indexVariable: "CI_NODE_INDEX", countVariable: "CI_NODE_TOTAL", baseIndex: 1},
	{indexVariable: "BUILDKITE_PARALLEL_JOB", countVariable: "BUILDKITE_PARALLEL_JOB_COUNT"},
	{indexVariable: "CIRCLE_NODE_INDEX", countVariable: "CIRCLE_NODE_TOTAL"},
}

// parseShard parses a --shard value: I/N, auto or auto/N.
func parseShard(text string, getenv func(string) string) (shard report.Shard, err error) {
	indexText, countText, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(text, " ", "")), "/")
	if indexText == "auto" {
		shard.Index, countText, err = readShardFromEnv(countText, getenv)
		if err != nil {
			return shard, err
		}
	} else {
		shard.Index, err = strconv.Atoi(indexText)
		if err != nil {
			return shard, errors.New("write it as I/N, such as 2/4, or auto")
		}
	}
	shard.Count, err = strconv.Atoi(countText)
	if err != nil || shard.Count < 1 || shard.Count > report.MaxShards {
		return shard, fmt.Errorf("the number of shards must be from 1 to %d", report.MaxShards)
	}
	if shard.Index < 1 || shard.Index > shard.Count {
		return shard, fmt.Errorf("shard %d is not from 1 to %d", shard.Index, shard.Count)
	}
	return shard, nil
}

func readShardFromEnv(countText string, getenv func(string) string) (int, string, error) {
	var variableNames []string
	for _, provider := range shardProviders {
		variableNames = append(variableNames, provider.indexVariable)
		if getenv(provider.indexVariable) == "" {
			continue
		}
		index, err := strconv.Atoi(getenv(provider.indexVariable))
		if err != nil {
			return 0, "", fmt.Errorf("%s is not a number", provider.indexVariable)
		}
		countText = cmp.Or(countText, getenv(provider.countVariable))
		if countText == "" {
			return 0, "", fmt.Errorf("%s is set without a total; specify one, as in --shard auto/4",
				provider.indexVariable)
		}
		firstIndex, err := strconv.Atoi(getenv(provider.minIndexVariable))
		if err != nil {
			firstIndex = provider.baseIndex
		}
		step, _ := strconv.Atoi(getenv(provider.stepVariable))
		return (index-firstIndex)/max(1, step) + 1, countText, nil
	}
	return 0, "", fmt.Errorf("none of %s is set; specify I/N instead", strings.Join(variableNames, ", "))
}
