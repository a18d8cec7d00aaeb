package report_test

import (
	"fmt"
	"log"

	"github.com/gpurun/gpurun/report"
)

// This example loads a file from gpurun --report, and lists the results that fail the run.
func Example() {
	r, err := report.Load("../testdata/formats/report-1.json")
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range r.Results {
		if r.FailsRun(result) {
			fmt.Println(result.Outcome, result.Target, result.Package, result.Test)
		}
	}
	// Output:
	// fail cuda example.com/m/blas TestGemm
	// fail cuda example.com/m/blas TestGemm/f16
	// fail cuda example.com/m/stream TestSync
}
