# Each step that does any work is a step of ci/nightly.py, which also runs on one machine.
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      toolchains:
        description: What the shards run, such as "rknn@2.3.2 tvm"
      options:
        description: Arguments for opmatrix run, in place of the repository's NIGHTLY_OPTIONS

permissions:
  contents: read

concurrency: nightly-${{ github.ref }}

env:
  NIGHTLY_OPTIONS: ${{ inputs.options || vars.NIGHTLY_OPTIONS }}
  NIGHTLY_TOOLCHAINS: ${{ inputs.toolchains || vars.NIGHTLY_TOOLCHAINS }}
  NIGHTLY_SHARDS: ${{ vars.NIGHTLY_SHARDS }}
  NIGHTLY_HUNT: ${{ vars.NIGHTLY_HUNT }}
  # The opt-in jobs, such as "vitis-ai=large-disk tensorrt=gpu".
  NIGHTLY_OWN_JOBS: ${{ vars.NIGHTLY_OWN_JOBS }}
  OPMATRIX_BASE_IMAGE: ${{ vars.OPMATRIX_BASE_IMAGE || 'python:3.11-slim-bookworm' }}
  # What pip installs. In another repository, name the release of opmatrix that you use.
  PACKAGE: .

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - &checkout
        uses: actions/checkout@v6
        with:
          persist-credentials: false
          lfs: true # Models that are kept in Git LFS would otherwise arrive as pointers.
      - &python
        uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - &install
        run: pip install "$PACKAGE"
      - id: plan
        run: |
          jobs=$(python ci/nightly.py plan)
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"

  run:
    needs: plan
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 300
    env:
      JOB: ${{ matrix.name }}
      NIGHTLY_IMAGES: opmatrix-out/images
    steps:
      - *checkout
      - *python
      - *install
      # The images hold vendors' wheels, so they go in the cache and never to a registry.
      - id: images
        uses: actions/cache/restore@v5
        with:
          path: opmatrix-out/images
          key: images-${{ matrix.name }}-newest
          restore-keys: images-${{ matrix.name }}-
      - run: python ci/nightly.py run "$JOB"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: job-${{ matrix.name }}
          path: opmatrix-out/nightly/jobs
          overwrite: true
          retention-days: 7
      - if: >-
          !cancelled()
          && hashFiles('opmatrix-out/images/tags.txt') != ''
          && !endsWith(steps.images.outputs.cache-matched-key, hashFiles('opmatrix-out/images/tags.txt'))
        uses: actions/cache/save@v5
        with:
          path: opmatrix-out/images
          key: images-${{ matrix.name }}-${{ hashFiles('opmatrix-out/images/tags.txt') }}

  hunt:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - *checkout
      - *python
      - *install
      - run: python ci/nightly.py hunt
      - if: ${{ !cancelled() }}
        run: cat opmatrix-out/nightly/hunt/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: hunt
          path: opmatrix-out/nightly/hunt
          overwrite: true

  # The project's own tests that are too slow for each change. Leave this job out of a copy.
  slow-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - *checkout
      - *python
      - uses: actions/checkout@v6
        with:
          repository: Xilinx/Vitis-AI
          ref: b2b227921b66e9bb55de79b7e74db872b3afa8e4
          sparse-checkout: src/vai_quantizer/vai_q_tensorflow2.x
          path: opmatrix-out/vitis-ai
          persist-credentials: false
      - run: scripts/test -m slow
        env:
          VITIS_AI_CHECKOUT: ${{ github.workspace }}/opmatrix-out/vitis-ai

  report:
    needs: [plan, run]
    # Also when a job failed: the report then says what is missing.
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - *checkout
      - *python
      - *install
      - uses: actions/download-artifact@v8
        with:
          pattern: job-*
          merge-multiple: true
          path: opmatrix-out/nightly/jobs
      - run: python ci/nightly.py merge
      - if: ${{ !cancelled() }}
        run: cat opmatrix-out/nightly/report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: opmatrix-out/nightly/report
          overwrite: true
