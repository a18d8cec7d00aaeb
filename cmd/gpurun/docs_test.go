//go:build linux

package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gpurun/gpurun/internal/config"
	"github.com/gpurun/gpurun/internal/config/expr"
)

func extractCodeBlocks(text, language string) (codeBlocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		codeBlocks = append(codeBlocks, match[1])
	}
	return codeBlocks
}

func TestDocsHaveValidExamplesAndLinks(t *testing.T) {
	t.Parallel()
	docPaths, _ := filepath.Glob(joinRepoPath("docs/*.md"))
	requirementPattern := regexp.MustCompile("(?m)(?:`|//gpurun:)(requires|xfail_if) ([^`\n=E][^`\n]*?)(?:`|$| //)")
	localLinkPattern := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	defaultConfig, _ := config.Parse("", "", nil)
	for _, docPath := range append(docPaths, joinRepoPath("README.md"), joinRepoPath("CONTRIBUTING.md")) {
		text := readFile(t, docPath)
		for _, block := range extractCodeBlocks(text, "toml") {
			if _, err := config.Parse(docPath, "", []byte(block)); err != nil {
				t.Error(err)
			}
		}
		for _, match := range requirementPattern.FindAllStringSubmatch(text, -1) {
			if _, err := defaultConfig.ParseDirective(docPath, match[1], match[2], ""); err != nil {
				t.Error(err)
			}
		}
		for _, link := range localLinkPattern.FindAllStringSubmatch(text, -1) {
			linkedText := text
			if link[1] != "" {
				linkedText = readFile(t, filepath.Join(filepath.Dir(docPath), link[1]))
			}
			heading := "# " + strings.ReplaceAll(link[2], "-", " ") + "\n"
			if link[2] != "" && !strings.Contains(strings.ReplaceAll(strings.ToLower(linkedText), "-", " "), heading) {
				t.Errorf("%s: no heading for %s", docPath, link[0])
			}
		}
	}
	rulesText := readFile(t, joinRepoPath("docs/rules.md"))
	for _, name := range expr.ListBuiltInNames() {
		if !strings.Contains(rulesText, "`"+name+"`") {
			t.Errorf("the capability %s is not documented", name)
		}
	}
}

func TestWorkflowsAreValid(t *testing.T) {
	t.Parallel()
	requireComponent(t, "actionlint")
	yamlBlocks := extractCodeBlocks(readFile(t, joinRepoPath("docs/ci.md")), "yaml")
	const jobHeader = "on: push\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n"
	cacheStep, exampleWorkflow := yamlBlocks[0], yamlBlocks[2]
	p := newProject(t, "-- cache.yml --\n"+jobHeader+cacheStep+"\n-- recipe.yml --\n"+exampleWorkflow)
	output, status := p.run("actionlint", "cache.yml", "recipe.yml", joinRepoPath(".github/workflows/ci.yml"))
	if status != 0 {
		t.Error(output)
	}
}
