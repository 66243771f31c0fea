//! `Vec` over the device heap.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]
#![allow(improper_ctypes_definitions)] // a slice is passed as its address and its length

extern crate alloc;

mod device;

use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::arch::nvptx;

const MALLOC_ALIGNMENT: usize = 16;

struct DeviceHeap;

unsafe impl GlobalAlloc for DeviceHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= MALLOC_ALIGNMENT {
            nvptx::malloc(layout.size()).cast()
        } else {
            core::ptr::null_mut()
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        nvptx::free(block.cast());
    }
}

#[global_allocator]
static ALLOCATOR: DeviceHeap = DeviceHeap;

/// The primes below `limit`, counted with a sieve, or `None` if the heap has no room for it.
fn primes_below(limit: usize) -> Option<i64> {
    let mut composite = Vec::new();
    composite.try_reserve_exact(limit).ok()?;
    composite.resize(limit, false);
    let mut count = 0;
    for n in 2..limit {
        if !composite[n] {
            count += 1;
            for multiple in (n * n..limit).step_by(n) {
                composite[multiple] = true;
            }
        }
    }
    Some(count)
}

/// One thread for each limit. A count is -1 where the heap ran out.
#[no_mangle]
pub unsafe extern "ptx-kernel" fn count_primes(limits: &[u32], counts: *mut i64) {
    let i = device::index_in_grid();
    if let Some(&limit) = limits.get(i) {
        *counts.add(i) = primes_below(limit as usize).unwrap_or(-1);
    }
}
