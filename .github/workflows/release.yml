# Needs the variable IMAGE, as in registry.example.com/unmoor, and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: checks
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: write
    env:
      IMAGE: ${{ vars.IMAGE }}
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check the tag and the image's name
        run: |
          : "${IMAGE:?Set the repository variable IMAGE}"
          grep -qxF "appVersion: ${VERSION#v}" manifests/chart/Chart.yaml ||
            { echo "The tag $VERSION is not the chart's appVersion" >&2; exit 1; }
      - uses: actions/setup-go@v6
        with:
          # go.mod names the oldest Go that builds the project, which lacks later fixes.
          go-version: 1.26.x
          check-latest: true
          cache: false
      - uses: azure/setup-helm@v4
      - run: sudo apt-get update && sudo apt-get install -y buildah zip
      - run: make dist RELEASE_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$VERSION"
      - name: Push the image
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          buildah login --username "$USERNAME" --password-stdin "${IMAGE%%/*}" <<<"$PASSWORD"
          make push
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        working-directory: dist
        run: cut -c67- SHA256SUMS | xargs gh release create "$VERSION" --draft --verify-tag --generate-notes SHA256SUMS
