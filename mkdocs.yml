site_name: cuda_ext
site_description: Run CUDA kernels from Python, with every argument checked against its C++ type
site_dir: build/site
use_directory_urls: false # so that the pages also open from the disk
hooks: [docs/tools/repository_files.py]
watch: [README.md, examples, kernels]
exclude_docs: /tools/
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/chip
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
      toggle: { icon: material/weather-night, name: Switch to dark }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
      toggle: { icon: material/weather-sunny, name: Switch to light }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - Start:
      - Overview: index.md
      - Install: install.md
      - Troubleshooting: troubleshooting.md
      - Tutorial: tutorial.md
      - From PyCUDA or CuPy: migrating.md
  - How-to:
      - Test and debug:
          - An existing project: existing-projects.md
          - pytest: testing.md
          - Races and other hazards: checking.md
          - Profiling: profiling.md
      - Go faster:
          - Batches and graphs: batches.md
          - Streaming: streaming.md
          - Shared memory, heap, textures: device-memory.md
          - Hopper and later: hopper.md
      - Other libraries:
          - PyTorch, CuPy, JAX: interop.md
          - PyTorch operators: pytorch.md
          - Jupyter: jupyter.md
          - Dask and processes: processes.md
          - Kernel Tuner: kernel-tuner.md
      - Other toolchains:
          - PTX, cubins, fatbins: images.md
          - Linking: linking.md
          - Rust: rust.md
          - Numba: numba.md
  - Reference:
      - API: api.md
      - C++ types: cpp-types.md
      - Modules: modules.md
      - Compilers: compilers.md
      - The CPU device: cpu-device.md
      - Limits: limits.md
      - Performance: performance.md
      - The usual mistakes: mistakes.md
      - Reliability: reliability.md
      - Architecture: architecture.md
  - Gallery: gallery.md
