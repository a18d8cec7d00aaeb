version: 2
project_name: gpurun

before:
  hooks:
    - sh -c 'mkdir -p .completions && for shell in bash zsh fish powershell; do go run ./cmd/gpurun completion $shell > .completions/gpurun.$shell; done'

builds:
  # go-nvml needs cgo.
  - id: linux
    main: ./cmd/gpurun
    goos: [linux]
    goarch: [amd64, arm64]
    env:
      - CGO_ENABLED=1
      - CC={{ if eq .Arch "arm64" }}aarch64{{ else }}x86_64{{ end }}-linux-gnu-gcc
    flags: [-trimpath]
    ldflags: ["-s -w -X main.stampedVersion={{ .Version }}"]
  # These read nvidia-smi instead.
  - id: others
    main: ./cmd/gpurun
    goos: [darwin, windows]
    goarch: [amd64, arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.stampedVersion={{ .Version }}"]

archives:
  - format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - README.md
      - CHANGELOG.md
      - LICENSE
      - docs
      - src: .completions/*
        dst: completions

nfpms:
  - ids: [linux]
    formats: [deb, rpm]
    maintainer: The gpurun authors
    description: Runs go test for projects that use GPUs
    license: Apache-2.0
    contents:
      - { src: .completions/gpurun.bash, dst: /usr/share/bash-completion/completions/gpurun }
      - { src: .completions/gpurun.fish, dst: /usr/share/fish/vendor_completions.d/gpurun.fish }
      - { src: .completions/gpurun.zsh, dst: /usr/share/zsh/vendor-completions/_gpurun, packager: deb }
      - { src: .completions/gpurun.zsh, dst: /usr/share/zsh/site-functions/_gpurun, packager: rpm }
      - { src: LICENSE, dst: /usr/share/doc/gpurun/copyright }

checksum:
  name_template: checksums.txt

changelog:
  disable: true
