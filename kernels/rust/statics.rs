//! The ways to declare a static, and which of them the host can set.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

mod device;

use core::cell::UnsafeCell;

/// Works.
#[no_mangle]
pub static mut COEFFICIENTS: [f32; 4] = [0.0; 4];

#[repr(transparent)]
pub struct SetByHost<T>(UnsafeCell<T>);

// The host writes only between launches.
unsafe impl<T> Sync for SetByHost<T> {}

/// Works: the cell tells the compiler that the value may change.
#[no_mangle]
pub static IN_CELL: SetByHost<i32> = SetByHost(UnsafeCell::new(1));

/// Leaves a symbol, but kernels have the 2 built in.
#[no_mangle]
pub static FOLDED: i32 = 2;

/// Leaves no symbol.
pub static MISSING: i32 = 3;

/// Replaces each `x` by the cubic with `COEFFICIENTS`, highest power first.
#[no_mangle]
pub unsafe extern "ptx-kernel" fn cubic(xs: *mut f32, count: usize) {
    let i = device::index_in_grid();
    if i < count {
        let (x, coefficients) = (*xs.add(i), COEFFICIENTS);
        *xs.add(i) = coefficients.iter().fold(0.0, |sum, c| sum * x + c);
    }
}

#[no_mangle]
pub unsafe extern "ptx-kernel" fn read_statics(out: *mut [i32; 3]) {
    *out = [*IN_CELL.0.get(), FOLDED, MISSING];
}
