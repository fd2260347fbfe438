//! Initialisation, the devices, and their primary contexts, of which each thread has a stack.

use std::cell::RefCell;

use super::state::Driver;
use super::status::{Outcome, Status};
use super::{Handle, Out, enter, initialised, write_text};
use crate::launch::{DEFAULT_SHARED_BYTES, LARGEST_BLOCK, LARGEST_GRID, MOST_THREADS, most_shared_bytes};

/// The handle of the first device's context; the others follow it.
const FIRST_CONTEXT: Handle = 0x1000;

// The values of `CUdevice_attribute`.
const MAX_THREADS_PER_BLOCK: u32 = 1;
const MAX_BLOCK_DIM_X: u32 = 2;
const MAX_BLOCK_DIM_Z: u32 = 4;
const MAX_GRID_DIM_X: u32 = 5;
const MAX_GRID_DIM_Z: u32 = 7;
const MAX_SHARED_MEMORY_PER_BLOCK: u32 = 8;
const WARP_SIZE: u32 = 10;
const MULTIPROCESSOR_COUNT: u32 = 16;
const CAN_MAP_HOST_MEMORY: u32 = 19;
const UNIFIED_ADDRESSING: u32 = 41;
const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
const COMPUTE_CAPABILITY_MINOR: u32 = 76;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: u32 = 97;

thread_local! {
    /// The devices of the thread's contexts.
    static STACK: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
    /// Without a destructor, so that it outlives `STACK` for calls from exit handlers.
    static LATE_STACK: RefCell<std::mem::ManuallyDrop<Vec<usize>>> =
        const { RefCell::new(std::mem::ManuallyDrop::new(Vec::new())) };
}

fn with_stack<T>(action: impl Fn(&mut Vec<usize>) -> T) -> T {
    let usual = STACK.try_with(|stack| action(&mut stack.borrow_mut()));
    usual.unwrap_or_else(|_| LATE_STACK.with_borrow_mut(|stack| action(stack)))
}

pub fn context_of(device: usize) -> Handle {
    FIRST_CONTEXT + device
}

pub fn current_device(driver: &Driver) -> Outcome<usize> {
    match with_stack(|stack| stack.last().copied()) {
        None => Status::INVALID_CONTEXT.because("the thread has no current context"),
        Some(device) if driver.retains[device] == 0 => Status::CONTEXT_IS_DESTROYED.because("the context is released"),
        Some(device) => Ok(device),
    }
}

fn known(driver: &Driver, device: i32) -> Outcome<usize> {
    usize::try_from(device).ok().filter(|&device| device < driver.retains.len()).ok_or(Status::INVALID_DEVICE.into())
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Status {
    enter("cuInit", |driver| {
        if let Some(name) = driver.bad_settings.first() {
            return Status::INVALID_VALUE.because(format!("{name} is malformed"));
        }
        if flags != 0 {
            return Err(Status::INVALID_VALUE.into());
        }
        driver.initialised = !driver.retains.is_empty();
        if driver.initialised { Ok(()) } else { Err(Status::NO_DEVICE.into()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<u32>) -> Status {
    enter("cuDriverGetVersion", |driver| version.set(driver.device.config.driver))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Status {
    initialised("cuDeviceGetCount", |driver| count.set(driver.retains.len() as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Status {
    initialised("cuDeviceGet", |driver| device.set(known(driver, ordinal)? as i32))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, capacity: i32, device: i32) -> Status {
    initialised("cuDeviceGetName", |driver| {
        known(driver, device)?;
        let text = format!("modelc emulator sm_{}", driver.device.config.capability);
        // SAFETY: the caller's buffer holds `capacity` bytes.
        match unsafe { write_text(name, capacity.max(0) as usize, &text) } {
            0 => Err(Status::INVALID_VALUE.into()),
            _ => Ok(()),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: i32) -> Status {
    initialised("cuDeviceGetAttribute", |driver| {
        known(driver, device)?;
        let capability = driver.device.config.capability;
        // The multiprocessors are those of a T4, an A100 and an H100.
        let multiprocessors = match capability {
            ..80 => 40,
            80..90 => 108,
            _ => 132,
        };
        value.set(match attribute {
            MAX_THREADS_PER_BLOCK => MOST_THREADS,
            MAX_BLOCK_DIM_X..=MAX_BLOCK_DIM_Z => LARGEST_BLOCK[(attribute - MAX_BLOCK_DIM_X) as usize],
            MAX_GRID_DIM_X..=MAX_GRID_DIM_Z => LARGEST_GRID[(attribute - MAX_GRID_DIM_X) as usize],
            MAX_SHARED_MEMORY_PER_BLOCK => DEFAULT_SHARED_BYTES as u32,
            WARP_SIZE => 32,
            MULTIPROCESSOR_COUNT => multiprocessors,
            CAN_MAP_HOST_MEMORY | UNIFIED_ADDRESSING => 1,
            COMPUTE_CAPABILITY_MAJOR => capability / 10,
            COMPUTE_CAPABILITY_MINOR => capability % 10,
            MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => most_shared_bytes(capability) as u32,
            _ => return Status::INVALID_VALUE.because(format!("attribute {attribute} is not emulated")),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Status {
    initialised("cuDevicePrimaryCtxRetain", |driver| {
        let device = known(driver, device)?;
        context.set(context_of(device)).map(|()| driver.retains[device] += 1)
    })
}

/// The context's objects outlive its last release, so that `emulator_live_objects` shows a leak.
#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status {
    initialised("cuDevicePrimaryCtxRelease_v2", |driver| {
        let device = known(driver, device)?;
        driver.retains[device] = driver.retains[device].checked_sub(1).ok_or(Status::INVALID_CONTEXT)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Status {
    initialised("cuCtxPushCurrent_v2", |driver| {
        let device = context.wrapping_sub(FIRST_CONTEXT);
        driver.retains.get(device).ok_or(Status::INVALID_CONTEXT)?;
        with_stack(|stack| stack.push(device));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Status {
    initialised("cuCtxPopCurrent_v2", |_| {
        let device = with_stack(Vec::pop).ok_or(Status::INVALID_CONTEXT)?;
        if context.0.is_null() { Ok(()) } else { context.set(context_of(device)) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Status {
    initialised("cuCtxGetCurrent", |_| context.set(with_stack(|stack| stack.last().copied()).map_or(0, context_of)))
}
