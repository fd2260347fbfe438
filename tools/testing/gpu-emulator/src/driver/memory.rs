//! Allocation, copies, and questions about pointers.

use super::state::Driver;
use super::status::{Outcome, Status};
use super::work::Work;
use super::{Handle, Out, in_context, initialised};

// The values of `CUpointer_attribute`.
const DEVICE_ORDINAL: u32 = 9;
const RANGE_START_ADDR: u32 = 11;
const RANGE_SIZE: u32 = 12;

impl Driver {
    fn allocate(&mut self, bytes: usize, pinned: bool) -> Outcome<u64> {
        self.forbid_during_capture()?;
        let address = if pinned { self.device.allocate_pinned(bytes)? } else { self.device.allocate(bytes)? };
        self.objects.allocations.insert(address, pinned);
        Ok(address)
    }

    fn free(&mut self, address: u64, pinned: bool) -> Outcome {
        if address == 0 {
            return Ok(());
        }
        self.forbid_during_capture()?;
        if self.objects.allocations.get(&address) != Some(&pinned) {
            return Status::INVALID_VALUE.because(format!("no allocation of this kind starts at {address:#x}"));
        }
        self.objects.allocations.remove(&address);
        Ok(self.device.free(address)?)
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, bytes: usize) -> Status {
    in_context("cuMemAlloc_v2", |driver| address.set_with(|| driver.allocate(bytes, false)))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Status {
    in_context("cuMemFree_v2", |driver| driver.free(address, false))
}

/// Under unified addressing all pinned memory is portable and mapped, whatever the flags.
#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: Out<u64>, bytes: usize, flags: u32) -> Status {
    in_context("cuMemHostAlloc", |driver| match flags {
        0..8 => address.set_with(|| driver.allocate(bytes, true)),
        _ => Err(Status::INVALID_VALUE.into()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(address: Out<u64>, host: u64, flags: u32) -> Status {
    in_context("cuMemHostGetDevicePointer_v2", |driver| match driver.device.span(host, 1) {
        Ok((region, _)) if region.device.is_none() && flags == 0 => address.set(host),
        _ => Err(Status::INVALID_VALUE.into()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: u64) -> Status {
    in_context("cuMemFreeHost", |driver| driver.free(address, true))
}

/// Exports functions that submit one piece of work to a stream.
macro_rules! submissions {
    ($($name:ident($($argument:ident: $type:ty),*) => $stream:expr, $work:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            in_context(stringify!($name), |driver| {
                let (stream, work) = ($stream, $work);
                // SAFETY: the caller keeps the host memory valid for as long as the work may run.
                unsafe { driver.submit(stream, work) }
            })
        }
    )*};
}

submissions! {
    cuMemcpyHtoD_v2(to: u64, from: usize, bytes: usize) => 0, Work::Upload { to, from, bytes };
    cuMemcpyDtoH_v2(to: usize, from: u64, bytes: usize) => 0, Work::Download { to, from, bytes };
    cuMemcpyHtoDAsync_v2(to: u64, from: usize, bytes: usize, on: Handle) => on, Work::Upload { to, from, bytes };
    cuMemcpyDtoHAsync_v2(to: usize, from: u64, bytes: usize, on: Handle) => on, Work::Download { to, from, bytes };
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, on: Handle) => on, Work::Copy { to, from, bytes };
    cuMemsetD32Async(to: u64, word: u32, count: usize, on: Handle) => on, Work::Fill { to, word, bytes: 4 * count };
}

/// Asking about ordinary host memory fails without a report, since that is how callers tell it apart.
#[unsafe(no_mangle)]
extern "C" fn cuPointerGetAttribute(value: Out<u64>, attribute: u32, address: u64) -> Status {
    initialised("cuPointerGetAttribute", |driver| {
        let (region, _) = driver.device.span(address, 1).map_err(|_| Status::INVALID_VALUE)?;
        match attribute {
            DEVICE_ORDINAL => Out(value.0.cast::<u32>()).set(region.device.unwrap_or(0) as u32),
            RANGE_START_ADDR => value.set(region.start),
            RANGE_SIZE => value.set(region.length as u64),
            _ => Status::INVALID_VALUE.because(format!("attribute {attribute} is not emulated")),
        }
    })
}
