//! Initialisation, the devices, and their primary contexts, of which each thread has a stack.

use std::cell::RefCell;

use super::state::Driver;
use super::status::{Outcome, Status};
use super::{Handle, Out, enter, initialised};

/// The handle of the first device's context; the others follow it.
const FIRST_CONTEXT: Handle = 0x1000;

// The values of `CUdevice_attribute`.
const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
const COMPUTE_CAPABILITY_MINOR: u32 = 76;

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

fn context_of(device: usize) -> Handle {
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
extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: i32) -> Status {
    initialised("cuDeviceGetAttribute", |driver| {
        known(driver, device)?;
        let capability = driver.device.config.capability;
        value.set(match attribute {
            COMPUTE_CAPABILITY_MAJOR => capability / 10,
            COMPUTE_CAPABILITY_MINOR => capability % 10,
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
