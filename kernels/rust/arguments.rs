//! Slices and `repr(C)` structs as arguments.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]
#![allow(improper_ctypes_definitions)] // a slice is passed as its address and its length

mod device;

#[repr(C)]
pub struct Calibration {
    pub invert: bool,
    pub gain: f64,
    pub offset: i16,
}

/// `out` has as many elements as `samples`.
#[no_mangle]
pub unsafe extern "ptx-kernel" fn calibrate(samples: &[i16], how: Calibration, out: *mut f64) {
    let i = device::index_in_grid();
    if let Some(&sample) = samples.get(i) {
        let value = (f64::from(sample) - f64::from(how.offset)) * how.gain;
        *out.add(i) = if how.invert { -value } else { value };
    }
}

/// Panics if an index is past the end of `table`.
#[no_mangle]
pub unsafe extern "ptx-kernel" fn gather(table: &[f32], indices: &[u32], out: *mut f32) {
    let i = device::index_in_grid();
    if let Some(&index) = indices.get(i) {
        *out.add(i) = table[index as usize];
    }
}
