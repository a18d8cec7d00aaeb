package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// MaxShards is the maximum shard count that --shard accepts.
const MaxShards = 10000

const mismatchedShardsFormat = "mismatched shards: %s was partitioned with different source code, targets, " +
	"timings or shard count than the other reports; its %s"

// A partitionKey is equal for shards that partitioned the same plan into the same number of shards.
type partitionKey struct {
	shardCount int
	planDigest string
}

// A partition is one sharded run and the report files of its shards.
type partition struct {
	shardCount   int
	filesByIndex map[int][]string // keyed by Shard.Index
}

// validateShards returns an error message for each incomplete partition and each duplicate run or shard in reports.
func validateShards(reports []NamedReport) []string {
	problems := findDuplicateRuns(reports)
	partitions := groupByPartition(reports)
	for _, p := range partitions {
		problems = append(problems, p.validate(len(partitions) > 1)...)
	}
	return problems
}

// findDuplicateRuns returns an error message for each unsharded run that occurs in more than one of reports.
func findDuplicateRuns(reports []NamedReport) []string {
	type runKey struct{ host, startTime string }
	var problems []string
	filesByRun := map[runKey]string{}
	for _, source := range reports {
		for _, host := range source.Hosts {
			key := runKey{host: host.Name, startTime: host.StartTime.String()}
			if previousFile := filesByRun[key]; previousFile != "" && host.Shard == nil {
				problems = append(problems, fmt.Sprintf("%s and %s contain the same run", previousFile, source.Name))
			}
			filesByRun[key] = source.Name
		}
	}
	return problems
}

func groupByPartition(reports []NamedReport) []*partition {
	var partitions []*partition
	partitionsByKey := map[partitionKey]*partition{}
	for _, source := range reports {
		for _, host := range source.Hosts {
			shard := host.Shard
			if shard == nil {
				continue
			}
			key := partitionKey{shardCount: shard.Count, planDigest: shard.PlanDigest}
			if partitionsByKey[key] == nil {
				partitionsByKey[key] = &partition{shardCount: shard.Count, filesByIndex: map[int][]string{}}
				partitions = append(partitions, partitionsByKey[key])
			}
			filesByIndex := partitionsByKey[key].filesByIndex
			filesByIndex[shard.Index] = append(filesByIndex[shard.Index], source.Name)
		}
	}
	return partitions
}

// validate returns error messages for the duplicate and missing shards. If hasOtherPartitions is set, a missing shard
// probably belongs to another partition, and is reported as a mismatch.
func (p *partition) validate(hasOtherPartitions bool) []string {
	var problems, missingIndexes []string
	exampleFile := ""
	for index := 1; index <= min(p.shardCount, MaxShards); index++ {
		switch files := p.filesByIndex[index]; len(files) {
		case 0:
			missingIndexes = append(missingIndexes, strconv.Itoa(index))
		case 1:
			exampleFile = cmp.Or(exampleFile, files[0])
		default:
			problem := fmt.Sprintf("shard %d/%d is duplicated: %s", index, p.shardCount, strings.Join(files, " and "))
			problems = append(problems, problem)
		}
	}
	if len(missingIndexes) == 0 {
		return problems
	}
	problem := fmt.Sprintf("shard %s of %d is missing", strings.Join(missingIndexes, ", "), p.shardCount)
	if hasOtherPartitions {
		problem = fmt.Sprintf(mismatchedShardsFormat, exampleFile, problem)
	}
	return append(problems, problem)
}
