# A tag such as v1.2.3 publishes the image and the chart to this repository's own container registry,
# signs both without a key, and makes a release with the manifests, the SBOMs and the command line.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash # With pipefail.

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  command-line:
    needs: ci
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, platform: linux-amd64, flags: -C target-feature=+crt-static}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64, flags: -C target-feature=+crt-static}
          - {runner: macos-15-intel, platform: darwin-amd64, flags: ""}
          - {runner: macos-15, platform: darwin-arm64, flags: ""}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build it
        env:
          RUSTFLAGS: ${{ matrix.flags }}
        run: cargo build --locked --release --bin restamp --target "$(rustc --print host-tuple)"
      - name: Pack it under both its names, and run it
        env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          files=$(mktemp -d)
          cp "target/$(rustc --print host-tuple)/release/restamp" LICENSE "$files"
          ln -s restamp "$files/kubectl-restamp"
          "$files/kubectl-restamp" --help | grep 'kubectl restamp'
          tar -czf "restamp-${GITHUB_REF_NAME#v}-$PLATFORM.tar.gz" -C "$files" restamp kubectl-restamp LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: command-line-${{ matrix.platform }}
          path: restamp-*.tar.gz

  release:
    needs: command-line
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      id-token: write # The identity that cosign signs with.
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check the tag against the crate's version
        run: |
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "restamp").version')
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml says $version"
            exit 1
          fi
          {
            echo "VERSION=$version"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >>"$GITHUB_ENV"
      - uses: actions/download-artifact@v4
        with:
          pattern: command-line-*
          merge-multiple: true
          path: dist

      - uses: sigstore/cosign-installer@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ env.VERSION }}
          provenance: mode=max
          sbom: true
          push: true

      - name: Sign the image and attest its SBOMs
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          cosign sign --yes --recursive "$IMAGE@$DIGEST"
          for architecture in amd64 arm64; do
            sbom=dist/restamp-$VERSION-$architecture.spdx.json
            docker buildx imagetools inspect "$IMAGE@$DIGEST" \
              --format "{{ json (index .SBOM \"linux/$architecture\").SPDX }}" >"$sbom"
            # An SBOM of a scratch image is empty unless the scanner found the crates.
            jq --exit-status 'any(.packages[]; .name == "rustls")' "$sbom"
            cosign attest --yes --type spdxjson --predicate "$sbom" "$IMAGE@$DIGEST"
          done

      - name: Publish and sign the chart
        run: |
          helm=$(tests/kit/tools.sh helm)
          sed -i "s|^  repository: restamp$|  repository: $IMAGE|" manifests/chart/values.yaml
          "$helm" package manifests/chart --destination dist
          digest=$("$helm" push "dist/restamp-$VERSION.tgz" "oci://$CHARTS" 2>&1 | tee /dev/stderr | sed -n 's/^Digest: //p')
          cosign sign --yes "$CHARTS/restamp@$digest"

      - name: Make the release
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
          GH_TOKEN: ${{ github.token }}
        run: |
          kustomize=$(tests/kit/tools.sh kustomize)
          (cd manifests/base && "$kustomize" edit set image "restamp=$IMAGE:$VERSION@$DIGEST")
          "$kustomize" build manifests/base >dist/restamp.yaml
          checksums=$(cd dist && sha256sum -- *)
          echo "$checksums" >dist/checksums.txt
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
