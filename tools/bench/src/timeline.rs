//! Records the kernel calls of a timed library, and divides a run's time among its steps.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

type Kernel = unsafe extern "C" fn(*const *mut c_void, *const i64, i64, i64, i64) -> i32;
pub type Timer = unsafe extern "C" fn(i64, Kernel, *const *mut c_void, *const i64, i64, i64, i64) -> i32;
pub type GpuTimer = unsafe extern "C" fn(i64, f64, *const i64, i64);

/// One thread's work on some of a step's tasks.
#[derive(Clone, Debug)]
pub struct Call {
    pub step: usize,
    pub start: Instant,
    pub end: Instant,
    pub end_task: i64,
    /// Whether a GPU has timed it by itself, so that the time before its start is no part of an ordinary run.
    pub on_gpu: bool,
    /// The dimensions, in the call that has a step's first task.
    pub dims: Option<Vec<i64>>,
}

/// Threads write their own logs, which share no cache line.
#[derive(Default)]
#[repr(align(128))]
struct Log(Mutex<Vec<Call>>);

static LOGS: Mutex<Vec<Arc<Log>>> = Mutex::new(Vec::new());
static DIM_COUNT: AtomicUsize = AtomicUsize::new(0);
static RECORDING: Mutex<()> = Mutex::new(());

thread_local! {
    static LOG: Arc<Log> = {
        let log = Arc::default();
        lock(&LOGS).push(Arc::clone(&log));
        log
    };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// A timed library calls it, and its table of sizes has as many dimensions as the [`Recorder`] was told.
pub unsafe extern "C" fn timer(
    step: i64,
    kernel: Kernel,
    buffers: *const *mut c_void,
    sizes: *const i64,
    first_task: i64,
    end_task: i64,
    run_start: i64,
) -> i32 {
    let start = Instant::now();
    // SAFETY: these are the arguments that the library has for this kernel.
    let result = unsafe { kernel(buffers, sizes, first_task, end_task, run_start) };
    let end = Instant::now();
    // SAFETY: the caller's promise.
    let dims = (first_task == 0).then(|| unsafe { dims(sizes) });
    LOG.with(|log| lock(&log.0).push(Call { step: step as usize, start, end, end_task, on_gpu: false, dims }));
    result
}

/// # Safety
/// As for [`timer`].
pub unsafe extern "C" fn gpu_timer(step: i64, seconds: f64, sizes: *const i64, end_task: i64) {
    let end = Instant::now();
    let start = end - Duration::try_from_secs_f64(seconds).unwrap_or_default();
    // SAFETY: the caller's promise.
    let dims = Some(unsafe { dims(sizes) });
    LOG.with(|log| lock(&log.0).push(Call { step: step as usize, start, end, end_task, on_gpu: true, dims }));
}

/// # Safety
/// As for [`timer`].
unsafe fn dims(sizes: *const i64) -> Vec<i64> {
    // SAFETY: the caller's promise.
    (0..DIM_COUNT.load(Ordering::Relaxed)).map(|n| unsafe { *sizes.add(n) }).collect()
}

/// The right to run a timed library, which one thread has at a time.
pub struct Recorder {
    _turn: MutexGuard<'static, ()>,
}

impl Recorder {
    pub fn new(dim_count: usize) -> Recorder {
        let recorder = Recorder { _turn: lock(&RECORDING) };
        DIM_COUNT.store(dim_count, Ordering::Relaxed);
        recorder.take();
        lock(&LOGS).retain(|log| Arc::strong_count(log) > 1);
        recorder
    }

    /// The calls since the last look, in the order of their ends.
    pub fn take(&self) -> Vec<Call> {
        let mut calls = Vec::new();
        lock(&LOGS).iter().for_each(|log| calls.append(&mut lock(&log.0)));
        calls.sort_by_key(|call| call.end);
        calls
    }
}

/// A step's part in one run, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Part {
    /// From the end of the step before to its own, so that handing it round and waiting for its last task count.
    pub wall: f64,
    /// Inside its kernel, summed over the threads.
    pub busy: f64,
}

/// `calls` are those of one run, in the order of their ends.
pub fn divide(calls: &[Call], steps: usize) -> Vec<Part> {
    let mut parts = vec![Part::default(); steps];
    let Some(mut last) = calls.iter().map(|call| call.start).min() else { return parts };
    for call in calls {
        let before = std::mem::replace(&mut last, call.end);
        parts[call.step].wall += (call.end - if call.on_gpu { call.start } else { before }).as_secs_f64();
        parts[call.step].busy += (call.end - call.start).as_secs_f64();
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_and_repeated_steps_add_up_to_the_run() {
        let origin = Instant::now();
        let at = |seconds| origin + Duration::from_secs(seconds);
        let call =
            |(step, start, end)| Call { step, start: at(start), end: at(end), end_task: 1, on_gpu: false, dims: None };
        // Two threads share step 0; step 1 never runs; step 2 runs after a gap, and step 0 then runs again.
        let calls = [(0, 1, 4), (0, 0, 5), (2, 6, 8), (0, 8, 11)].map(call);
        let part = |wall, busy| Part { wall, busy };
        assert_eq!(divide(&calls, 3), [part(8.0, 11.0), part(0.0, 0.0), part(3.0, 2.0)]);
    }
}
