name: CI

on:
  push: {branches: [main]}
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  KUBEFLOW_VERSION: 2.5.2

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # Debian, for its Apache httpd, PHP-FPM, Chromium and promtool.
    container:
      image: python:3.11-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0} # The upgrade test unpacks an earlier commit.
      - name: Let git read the checkout, which belongs to a user outside the container
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  e2e:
    name: Image, chart, and tunings on kind
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - uses: helm/kind-action@v1
        with: {cluster_name: kind}
      - name: Build the image and the chart
        run: |
          docker build --tag sparktune:dev .
          kind load docker-image sparktune:dev
          helm package charts/sparktune --destination dist
      - name: Install Kubeflow's Spark operator
        run: >-
          helm install spark-operator spark-operator --repo https://kubeflow.github.io/spark-operator
          --version "$KUBEFLOW_VERSION" --namespace spark-operator --create-namespace --wait
      - name: Tune
        run: |
          echo 'image: {tag: dev}' > "$RUNNER_TEMP/values.yaml"
          E2E_VALUES="$RUNNER_TEMP/values.yaml" make e2e
      - name: The operator's log
        if: failure()
        run: kubectl logs --namespace sparktune deployment/sparktune
      - uses: actions/upload-artifact@v4
        with: {name: chart, path: dist/*.tgz}
