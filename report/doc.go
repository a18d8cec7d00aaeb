// Package report defines gpurun's result model, its JSON format (the --report file), and the events of a run.
//
// This package is a supported API for programs that read or merge reports. [Load] reads a report from this or any
// earlier release, and [Merge] combines several. The subpackages are not supported APIs.
//
// A target is a backend with its build tags and environment variables. A unit is one package on one target. A [Report]
// has one [Result] for each test of each unit, and a Result has one [Attempt] for each process that ran the test.
package report
