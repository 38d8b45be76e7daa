# `make dist-check` rehearses the login and `make release` on loopback; see docs/releasing.md.
name: Release
on:
  push:
    tags: ["v[0-9]*"]
permissions:
  contents: read
jobs:
  check:
    uses: ./.github/workflows/ci.yaml
  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # GoReleaser reads the history
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          # go.mod names the oldest Go that works, which lacks the later security fixes.
          go-version: "1.26"
          check-latest: true
          cache: false
      - name: Log in to the registry
        run: go run ./hack/programs/cmd crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      # A registry takes only lower-case names.
      - name: Build, and push the image and the chart
        run: make release VERSION="${GITHUB_REF_NAME#v}" REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" HOMEPAGE="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Publish the files
        run: >-
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --prerelease="$PRERELEASE" --title "$GITHUB_REF_NAME"
          --notes "See the [changelog]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
