//! Dynamic shared memory, which Rust reaches through PTX assembly.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

mod device;

use core::arch::{asm, global_asm, nvptx};

global_asm!(".extern .shared .align 16 .b8 dynamic_shared[];");

/// The launch's `shared=`.
fn dynamic_bytes() -> u32 {
    let bytes;
    unsafe { asm!("mov.u32 {}, %dynamic_smem_size;", out(reg32) bytes) };
    bytes
}

/// Static and dynamic together, rounded up to the unit of allocation.
fn total_bytes() -> u32 {
    let bytes;
    unsafe { asm!("mov.u32 {}, %total_smem_size;", out(reg32) bytes) };
    bytes
}

fn dynamic_start<T>() -> *mut T {
    let start;
    unsafe { asm!("cvta.shared.u64 {}, dynamic_shared;", out(reg64) start) };
    start
}

#[no_mangle]
pub unsafe extern "ptx-kernel" fn shared_sizes(out: *mut [u32; 2]) {
    *out = [dynamic_bytes(), total_bytes()];
}

/// One block reverses as many values as its dynamic shared memory holds.
#[no_mangle]
pub unsafe extern "ptx-kernel" fn reverse(values: *mut u32) {
    let (tile, count) = (dynamic_start::<u32>(), dynamic_bytes() as usize / 4);
    let own = (device::index_in_block()..count).step_by(device::block_size());
    for i in own.clone() {
        *tile.add(i) = *values.add(i);
    }
    nvptx::_syncthreads();
    for i in own {
        *values.add(i) = *tile.add(count - 1 - i);
    }
}
