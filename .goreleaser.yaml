# Run by `make dist` and `make release`, which set VERSION, SYSTEMS and HOMEPAGE.
# The image comes from hack/image: ko needs a base image and puts the binary elsewhere, so it would not be the one that the lab runs.
version: 2
project_name: nodegate
dist: .work/release/goreleaser

builds:
  # With the flags of hack/image, so that the image holds the very binary that the SBOM describes.
  - &build
    id: linux
    main: ./cmd/nodegate
    goos: [linux]
    goarch: [amd64, arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/nodegate/nodegate/internal/cli.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: darwin
    goos: [darwin]
    skip: '{{ not (contains .Env.SYSTEMS "darwin") }}'

archives:
  - name_template: "nodegate-{{ .Version }}-{{ .Os }}-{{ .Arch }}"
    # With nothing of the build machine in them, the archives are reproducible.
    builds_info: {owner: root, group: root}
    files:
      - src: LICENSE
        info: {owner: root, group: root, mtime: "{{ .CommitDate }}"}

sboms:
  - documents: ["{{ .ArtifactName }}.spdx.json"]
    env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: SHA256SUMS
  extra_files:
    - glob: dist/nodegate-image.tar
    - glob: dist/nodegate-{{ .Version }}.tgz

krews:
  - homepage: "{{ .Env.HOMEPAGE }}"
    url_template: "{{ .Env.HOMEPAGE }}/releases/download/v{{ .Version }}/{{ .ArtifactName }}"
    short_description: Gate, drain and upgrade nodes safely
    description: |
      Checks whether a node may be taken out of service, drains it, and starts
      and follows the upgrades and reboots that nodegate runs in a cluster.
    caveats: Most commands need nodegate's Helm chart in the cluster.
    skip_upload: true

snapshot:
  version_template: "{{ .Env.VERSION }}"

# The workflow makes the GitHub release, once the image and the chart are pushed.
release:
  disable: true
changelog:
  disable: true
