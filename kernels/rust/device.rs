//! What every kernel crate needs: a panic handler and the thread's index.
#![allow(dead_code)]

use core::arch::nvptx;

/// The host sees a panic as a `KernelFault`.
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { nvptx::trap() }
}

pub fn index_in_block() -> usize {
    unsafe { nvptx::_thread_idx_x() as usize }
}

pub fn block_size() -> usize {
    unsafe { nvptx::_block_dim_x() as usize }
}

pub fn index_in_grid() -> usize {
    let block = unsafe { nvptx::_block_idx_x() as usize };
    block * block_size() + index_in_block()
}
