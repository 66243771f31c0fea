#!/usr/bin/env bash
# Rebuilds the PTX in this folder, or that of the crates given as arguments, with rustc 1.95.
# Needs the standard library's source: `rustup component add rust-src`, or its `library` folder in
# RUST_SRC_PATH. The first run builds core and alloc for the GPU and keeps them in RUST_GPU_SYSROOT.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
library=${RUST_SRC_PATH:-$(rustc --print sysroot)/lib/rustlib/src/rust/library}
version=$(rustc --version | cut -d ' ' -f 2)
sysroot=${RUST_GPU_SYSROOT:-${XDG_CACHE_HOME:-$HOME/.cache}/rust-nvptx-$version}
built=$sysroot/lib/rustlib/nvptx64-nvidia-cuda/lib

for_gpu() { # kernels are an unstable feature
    RUSTC_BOOTSTRAP=1 rustc --target nvptx64-nvidia-cuda -C target-cpu=sm_75 -C opt-level=3 \
        --sysroot "$sysroot" --remap-path-prefix "$library=library" "$@"
}

standard_crate() {
    for_gpu --edition 2024 --crate-type rlib --cap-lints allow -Z force-unstable-if-unmarked \
        --out-dir "$built" --crate-name "$@"
}

if [[ ! -f $built/liballoc.rlib ]]; then
    [[ -d $library/core ]] || { echo "no Rust library source in $library" >&2; exit 1; }
    standard_crate core "$library/core/src/lib.rs"
    standard_crate compiler_builtins "$library/compiler-builtins/compiler-builtins/src/lib.rs" \
        --cfg 'feature="compiler-builtins"' --cfg 'feature="mem"'
    standard_crate alloc "$library/alloc/src/lib.rs"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
(($#)) || set -- "$here"/{arguments,heap,shared,statics}.rs
for crate in "$@"; do
    name=$(basename "$crate" .rs)
    # Link-time optimisation brings what the crate uses of core and alloc into the one PTX file.
    (cd "$(dirname "$crate")" && for_gpu --edition 2021 --crate-type staticlib -C lto=fat \
        --emit "asm=./$name.ptx,link" --out-dir "$scratch" "./$name.rs")
done
