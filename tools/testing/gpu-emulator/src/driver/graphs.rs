//! Stream capture and graphs. A graph is the list of the work that was captured, with its arguments as they were.

use std::thread::ThreadId;

use super::state::Driver;
use super::status::{Outcome, Status};
use super::work::Work;
use super::{Handle, Out, in_context};

/// The one `CUstreamCaptureMode` that is emulated.
const THREAD_LOCAL: u32 = 1;

/// The null stream, `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD` are the handles up to this.
const LAST_DEFAULT_STREAM: Handle = 2;

pub struct Capture {
    pub work: Vec<Work>,
    pub spoiled: bool,
    thread: ThreadId,
}

impl Capture {
    pub fn spoil(&mut self) -> Outcome {
        self.spoiled = true;
        Status::STREAM_CAPTURE_UNSUPPORTED.because("not allowed while a stream is capturing")
    }
}

impl Driver {
    /// Checks a stream's handle, and returns its capture if it has one.
    pub fn capture(&mut self, stream: Handle) -> Outcome<Option<&mut Capture>> {
        match stream {
            ..=LAST_DEFAULT_STREAM => Ok(None),
            _ => Ok(self.objects.streams.get(stream, self.device.ordinal)?.as_mut()),
        }
    }

    /// Allocating and freeing spoil a capture on the same thread.
    pub fn forbid_during_capture(&mut self) -> Outcome {
        let mut captures = self.objects.streams.0.values_mut().filter_map(|(_, capture)| capture.as_mut());
        captures.find(|capture| capture.thread == std::thread::current().id()).map_or(Ok(()), Capture::spoil)
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> Status {
    in_context("cuStreamBeginCapture_v2", |driver| {
        if stream <= LAST_DEFAULT_STREAM {
            return Status::STREAM_CAPTURE_UNSUPPORTED.because("a default stream cannot be captured");
        }
        match driver.objects.streams.get(stream, driver.device.ordinal)? {
            _ if mode != THREAD_LOCAL => Status::NOT_SUPPORTED.because(format!("capture mode {mode} is not emulated")),
            Some(_) => Status::ILLEGAL_STATE.because("the stream is capturing already"),
            idle => {
                *idle = Some(Capture { work: Vec::new(), spoiled: false, thread: std::thread::current().id() });
                Ok(())
            }
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Status {
    in_context("cuStreamEndCapture", |driver| {
        Out(graph.0).set(0)?;
        let Some(capture) = driver.capture(stream)? else {
            return Status::ILLEGAL_STATE.because("the stream is not capturing");
        };
        if capture.thread != std::thread::current().id() {
            return Err(Status::STREAM_CAPTURE_WRONG_THREAD.into());
        }
        match driver.objects.streams.get(stream, driver.device.ordinal)?.take() {
            Some(Capture { work, spoiled: false, .. }) => graph.set(driver.create(|objects| &mut objects.graphs, work)),
            _ => Err(Status::STREAM_CAPTURE_INVALIDATED.into()),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, _flags: u64) -> Status {
    in_context("cuGraphInstantiateWithFlags", |driver| {
        let work = driver.objects.graphs.get(graph, driver.device.ordinal)?.clone();
        executable.set_with(|| Ok(driver.create(|objects| &mut objects.executables, work)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Status {
    in_context("cuGraphLaunch", |driver| {
        let work = driver.objects.executables.get(executable, driver.device.ordinal)?.clone();
        if let Some(capture) = driver.capture(stream)? {
            return capture.spoil();
        }
        driver.counters.graph_launches += 1;
        // SAFETY: the caller keeps the host memory of captured copies valid while it launches their graph.
        work.iter().try_for_each(|work| unsafe { driver.perform(work) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Handle) -> Status {
    in_context("cuGraphExecDestroy", |driver| driver.objects.executables.remove(executable).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Status {
    in_context("cuGraphDestroy", |driver| driver.objects.graphs.remove(graph).map(drop))
}
