#!/bin/sh
# Rebuilds the checked-in PTX: one module for each family, so that the driver compiles only those in
# use. With clang (14 or later), since nvcc 13 cannot target sm_52.
set -eu
cd "$(dirname "$0")"
build() {
    "${CLANG:-clang}" -x cuda -std=c++17 -O2 -S --cuda-device-only --cuda-gpu-arch=sm_52 \
        --cuda-path=/nonexistent -nocudainc -nocudalib -ffreestanding -fno-verbose-asm \
        -Xclang -target-feature -Xclang +ptx60 -Wall -Wextra -Wno-unused-function "$@"
}
for family in copy fill transpose; do
    build -DFAMILY=$family views.cu -o $family.ptx
done
build moves.cu -o moves.ptx
touch ../transfer/device_copy.c ../batch/moves.c # which embed them
