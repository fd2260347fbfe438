//! Streams and events. Work is done when it is submitted, so there is never anything to wait for.

use super::status::Status;
use super::{Handle, Out, in_context};

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Status {
    in_context("cuStreamCreate", |driver| match flags {
        0 | 1 => stream.set_with(|| Ok(driver.create(|objects| &mut objects.streams, None))),
        _ => Err(Status::INVALID_VALUE.into()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Status {
    in_context("cuStreamDestroy_v2", |driver| driver.objects.streams.remove(stream).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    in_context("cuStreamSynchronize", |driver| driver.capture(stream)?.map_or(Ok(()), |capture| capture.spoil()))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Status {
    in_context("cuEventCreate", |driver| match flags {
        0..8 => event.set_with(|| Ok(driver.create(|objects| &mut objects.events, None))),
        _ => Err(Status::INVALID_VALUE.into()),
    })
}

/// An event that is recorded during a capture has no time.
#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    in_context("cuEventRecord", |driver| {
        let time = driver.capture(stream)?.is_none().then(|| driver.clock());
        driver.objects.events.get(event, driver.device.ordinal).map(|event| *event = time)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    in_context("cuEventElapsedTime", |driver| {
        let mut time = |event| match *driver.objects.events.get(event, driver.device.ordinal)? {
            Some(nanoseconds) => Ok(nanoseconds as i64),
            None => Status::INVALID_HANDLE.because("the event is not recorded, or only in a capture"),
        };
        milliseconds.set((time(end)? - time(start)?) as f32 / 1e6)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    in_context("cuEventDestroy_v2", |driver| driver.objects.events.remove(event).map(drop))
}
