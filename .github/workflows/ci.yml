name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  changes:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      matrix: ${{ steps.select.outputs.matrix }}
      everything: ${{ steps.select.outputs.everything }}
      manual: ${{ steps.select.outputs.manual }}
    steps:
      - uses: actions/checkout@v4
        with:
          # A pull request is checked out as a merge, whose first parent is its base.
          fetch-depth: 2
      - name: Select the providers that a pull request can affect, or else all
        id: select
        run: |
          since=()
          [ "$GITHUB_EVENT_NAME" != pull_request ] || since=(--changed-since HEAD^1)
          ./nox -s list -- --json >"$RUNNER_TEMP/all.json"
          ./nox -s list -- --json "${since[@]}" >"$RUNNER_TEMP/selected.json"
          jq --raw-output --slurpfile all "$RUNNER_TEMP/all.json" '.providers |
            "matrix=\([to_entries[] | {provider: .key, target: .value.platforms[]}])",
            "everything=\(keys == ($all[0].providers | keys))"
          ' "$RUNNER_TEMP/selected.json" >>"$GITHUB_OUTPUT"
          git diff --quiet HEAD^1 -- docs || echo manual=true >>"$GITHUB_OUTPUT"
      - run: ./nox -s lint
      - run: .nox/env/bin/python -m pytest tests/test_manual.py

  manual:
    needs: changes
    if: needs.changes.outputs.manual == 'true' && needs.changes.outputs.everything == 'false'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/install
      - name: Run the tests that read a page
        run: |
          mapfile -t readers < <(grep -rl --include='test_*.py' docs/ tests)
          ./nox -s tests -- --providers all --cuda-sdk wheels --cuda-arch 80 --numprocesses=auto \
            "${readers[@]}"

  providers:
    needs: changes
    # GitHub takes an empty matrix for an error.
    if: needs.changes.outputs.matrix != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.changes.outputs.matrix) }}
    runs-on: ${{ matrix.target == 'linux-aarch64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    timeout-minutes: 45
    env:
      PROVIDER: ${{ matrix.provider }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - if: matrix.target == 'windows-x86_64'
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends wine wine64
      - run: ./nox -s build -- --providers "$PROVIDER" --target "$TARGET" --cuda-sdk wheels
      - if: matrix.target == 'windows-x86_64'
        run: ./nox -s conformance -- --providers "$PROVIDER" --target "$TARGET"
      # When everything is selected, the job `tests` runs these and all the others.
      - if: matrix.target != 'windows-x86_64' && needs.changes.outputs.everything == 'false'
        run: |
          .ci/install
          ./nox -s tests -- --providers "$PROVIDER" --cuda-sdk wheels --numprocesses=auto \
            "tests/$PROVIDER" tests/{applications,certify,compiled,conformance,explain,generation} \
            tests/{models,onnxifi,ops,remote,semantics,sessions,smoke,symbols}

  tests:
    needs: changes
    if: needs.changes.outputs.everything == 'true'
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  sanitizers:
    needs: changes
    if: needs.changes.outputs.matrix != '[]'
    strategy:
      fail-fast: false
      matrix:
        sanitize: ["address,undefined", thread]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      # The sanitizers cannot place their shadow memory under the default, wider randomisation.
      - run: sudo sysctl vm.mmap_rnd_bits=28
      - run: ./nox -s tests -- --sanitize ${{ matrix.sanitize }}

  release-tests:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Install the programs that the tests drive
        run: |
          sudo apt-get update
          sudo apt-get install --yes ccache gdb redis-server sccache wine wine64
          conda create --yes --prefix "$RUNNER_TEMP/lint" --override-channels -c conda-forge actionlint
          echo "$RUNNER_TEMP/lint/bin" >>"$GITHUB_PATH"
      # The offline tests make a network namespace.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ./nox -s release-tests

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [providers, tests, sanitizers, release-tests]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends wine wine64
      - name: Package, and keep the exports of the latest release
        run: |
          previous=()
          latest=$(gh release list --exclude-drafts --limit 1 --json tagName --jq '.[].tagName')
          if [ -n "$latest" ]; then
            gh release download "$latest" --pattern '*.whl' --dir previous
            previous=(--previous previous)
          fi
          ./nox -s package -- --providers all --cuda-sdk wheels \
            --target linux-x86_64,linux-aarch64,windows-x86_64 --out dist "${previous[@]}"
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(jq --raw-output .version dist/manifest.json)"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
