#!/bin/sh
# Rebuilds the checked-in PTX. With clang (14 or later), since nvcc 13 cannot target sm_52.
set -eu
cd "$(dirname "$0")"
"${CLANG:-clang}" -x cuda -std=c++17 -O2 -S --cuda-device-only --cuda-gpu-arch=sm_52 \
    --cuda-path=/nonexistent -nocudainc -nocudalib -ffreestanding -fno-verbose-asm \
    -Xclang -target-feature -Xclang +ptx60 -Wall -Wextra moves.cu -o moves.ptx
touch ../moves.c # which embeds it
