//! How a session is set up: what it computes on, and whose threads it uses.

use std::ffi::c_void;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};

use crate::abi;

/// What a [`Session`](crate::Session) computes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Processor {
    /// This machine's cores.
    Cpu,
    /// An NVIDIA GPU. Tensors are copied there and back in each run.
    Cuda,
}

/// How a [`Session`](crate::Session) is set up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub(crate) threads: u32,
    pub(crate) run_on: Option<Processor>,
    pub(crate) device: u32,
    pub(crate) seed: u64,
    pub(crate) parallel_for: Option<ParallelFor>,
}

impl Options {
    /// The threads that share a run, counting the caller's. Zero, the default, means the cores that this process
    /// may use, and fewer for a small model.
    #[must_use]
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = count.try_into().unwrap_or(u32::MAX);
        self
    }

    /// Insists on a kind of processor. By default a session takes the first of its library's targets that can run.
    #[must_use]
    pub fn run_on(self, processor: Processor) -> Self {
        Self { run_on: Some(processor), ..self }
    }

    /// The number of the GPU, 0 by default.
    #[must_use]
    pub fn device(self, number: u32) -> Self {
        Self { device: number, ..self }
    }

    /// Seeds the random operators that have no seed of their own, so that their draws repeat after a reset and in
    /// other sessions. Zero, the default, takes a new seed at each reset.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs on the application's own threads, and starts no workers.
    ///
    /// A run gives `scheduler` a count and a task, which it should call so many times, at once if it can. No call waits
    /// for another to start, so a busy or small pool only makes the run slower. A panic in `scheduler` aborts.
    ///
    /// ```
    /// let options = modelc_runtime::Options::default().threads(4).parallel_for(|count, task| {
    ///     // With rayon: (0..count).into_par_iter().for_each(|_| task())
    ///     std::thread::scope(|scope| (0..count).for_each(|_| _ = scope.spawn(task)));
    /// });
    /// ```
    #[must_use]
    pub fn parallel_for(self, scheduler: impl Fn(usize, &(dyn Fn() + Sync)) + Send + Sync + 'static) -> Self {
        Self { parallel_for: Some(ParallelFor(Arc::new(AssertUnwindSafe(Box::new(scheduler))))), ..self }
    }
}

type Scheduler = AssertUnwindSafe<Box<dyn Fn(usize, &(dyn Fn() + Sync)) + Send + Sync>>;

/// Clones are equal, and nothing else is.
#[derive(Clone)]
pub(crate) struct ParallelFor(Arc<Scheduler>);

impl ParallelFor {
    /// The first argument of [`ParallelFor::call`].
    pub fn context(&self) -> *const c_void {
        Arc::as_ptr(&self.0).cast()
    }

    /// # Safety
    /// `context` is that of a value that is alive, and the rest is as a library passes it.
    pub unsafe extern "C" fn call(context: *const c_void, task: abi::Task, argument: *mut c_void, count: u32) {
        let (argument, calls) = (AtomicPtr::new(argument), AtomicU32::new(0));
        // SAFETY: a library takes any number of calls from any threads until this returns, which `task` cannot outlive.
        let task = || unsafe { task(argument.load(Relaxed), calls.fetch_add(1, Relaxed)) };
        // SAFETY: the caller's promise.
        (unsafe { &*context.cast::<Scheduler>() }.0)(count as usize, &task);
    }
}

impl PartialEq for ParallelFor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ParallelFor {}

impl fmt::Debug for ParallelFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ParallelFor")
    }
}
