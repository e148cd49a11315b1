version: 2
project_name: belay

before:
  hooks:
    - mkdir -p completions
    - sh -c 'for shell in bash zsh fish powershell; do go run ./cmd/belay completion $shell >completions/belay.$shell || exit; done'
    - mv completions/belay.powershell completions/belay.ps1

builds:
  - main: ./cmd/belay
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X belay/internal/version.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, README*, CHANGELOG.md, completions/*, docs/*]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    description: Reads, searches, edits and runs commands for AI agents, confined and with undo
    maintainer: The belay project
    license: MIT
    section: devel
    contents:
      - { src: completions/belay.bash, dst: /usr/share/bash-completion/completions/belay }
      - { src: completions/belay.zsh, dst: /usr/share/zsh/vendor-completions/_belay }
      - { src: completions/belay.fish, dst: /usr/share/fish/vendor_completions.d/belay.fish }
      - { src: internal/sandbox/belay.apparmor, dst: /usr/share/belay/belay.apparmor }
      # The unit is not enabled: it needs a user and a policy. See docs/deployment.md.
      - { src: deploy/systemd/belay.service, dst: /usr/lib/systemd/system/belay.service }
      - { src: deploy/policy.toml, dst: /usr/share/belay/policy.toml }
      - { src: LICENSE, dst: /usr/share/doc/belay/copyright }
      - { src: CHANGELOG.md, dst: /usr/share/doc/belay/CHANGELOG.md }
      - { src: docs/*, dst: /usr/share/doc/belay/ }
    scripts:
      postinstall: deploy/debian/postinst
      preremove: deploy/debian/prerm

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ .Version }}-snapshot.{{ .ShortCommit }}"

changelog:
  disable: true
