version: "2"
linters:
  enable: [errorlint, gocritic, lll, misspell, nilerr, nolintlint, unconvert, unparam, usetesting]
  settings:
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      locale: ""
    staticcheck:
      # "did you mean ...?" rightly ends an error with a question mark.
      checks: [all, -ST1005]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
