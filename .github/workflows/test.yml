name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      # .ci/run installs packages as root, and the sources follow Debian 12's clang-format.
      image: python:3.11-bookworm
      # ThreadSanitizer needs address randomisation off, which the default profile forbids.
      options: --init --security-opt seccomp=unconfined
    env:
      CUDA_HOME: /usr/local/cuda
    steps:
      - uses: actions/checkout@v6
      - name: Let git read the checkout, which another user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the CUDA Toolkit's compilers and headers
        run: |
          curl -fsSL -o /tmp/keyring.deb \
            https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg -i /tmp/keyring.deb
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends cuda-nvcc-13-0 cuda-nvrtc-dev-13-0 \
            libcurand-dev-13-0 libnvjitlink-dev-13-0
          echo "$CUDA_HOME/bin" >> "$GITHUB_PATH"
      - run: .ci/run
