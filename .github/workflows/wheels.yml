# Keeps the wheels and the sdist as artifacts of the run. It publishes nothing.
name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
    paths: [setup.py, pyproject.toml, MANIFEST.in, .github/workflows/wheels.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - name: Build and test, with the settings in pyproject.toml
        run: pipx run --spec 'cibuildwheel==4.*' cibuildwheel --output-dir dist
      - name: Check that each is under 2 MB
        run: test -z "$(find dist -name '*.whl' -size +1999999c)"
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ runner.arch }}
          path: dist/*.whl
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - name: Build the sdist, and a wheel from it
        run: pipx run build
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error
