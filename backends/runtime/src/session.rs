//! Runs a library's entries. The borrow checker holds callers to the rules that `modelc.h` states in words.

use std::{fmt, ptr};

use crate::{Error, ErrorKind, Library, Result, Tensor, abi};

/// What a [`Session`] computes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Processor {
    /// This machine's cores.
    Cpu,
    /// An NVIDIA GPU. Tensors are copied there and back in each run.
    Cuda,
}

/// How a [`Session`] is set up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    threads: u32,
    run_on: Option<Processor>,
    device: u32,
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
}

/// The memory, state and workers for one run at a time. It keeps its library loaded.
pub struct Session {
    raw: abi::Session,
    library: Library,
    processor: Processor,
}

// SAFETY: a session is tied to no thread, and `&mut self` lets it serve only one call at a time.
unsafe impl Send for Session {}
// SAFETY: no public method that takes `&self` touches `raw`.
unsafe impl Sync for Session {}

impl Session {
    pub(crate) fn create(library: Library, options: &Options) -> Result<Self> {
        let run_on = match options.run_on {
            None => abi::ON_ANY,
            Some(Processor::Cpu) => abi::ON_CPU,
            Some(Processor::Cuda) => abi::ON_CUDA,
        };
        // A library of the first release reads only `threads`, and runs on the CPU.
        let (size, mut chosen) = (size_of::<abi::Options>() as u32, abi::ON_CPU);
        let Options { threads, device, .. } = *options;
        let options = abi::Options { size, threads, run_on, device, stream: ptr::null_mut(), chosen: &mut chosen };
        let mut session = Self { raw: ptr::null_mut(), library, processor: Processor::Cpu };
        // SAFETY: both pointers, and the one in the options, are valid for the call.
        let status = unsafe { (session.library.functions().create)(&options, &mut session.raw) };
        session.check(status)?;
        match chosen {
            abi::ON_CUDA => session.processor = Processor::Cuda,
            _ if run_on == abi::ON_CUDA => {
                return Err(Error::new(ErrorKind::Unsupported, "the library has no code for a GPU".into()));
            }
            _ => {}
        }
        Ok(session)
    }

    /// What this session computes on.
    pub fn processor(&self) -> Processor {
        self.processor
    }

    /// The library that this session runs.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// Runs the main entry. The outputs lie in the session's memory, which the next call uses again.
    pub fn run(&mut self, inputs: &[Tensor<'_>]) -> Result<Vec<Tensor<'_>>> {
        self.run_entry(0, inputs)
    }

    /// As [`Session::run`], for the entry at this position in [`Library::entries`].
    pub fn run_entry(&mut self, index: usize, inputs: &[Tensor<'_>]) -> Result<Vec<Tensor<'_>>> {
        let wrong = |message| Err(Error::new(ErrorKind::BadArgument, message));
        let entries = self.library.entries();
        let Some(entry) = entries.get(index) else {
            return wrong(format!("there is no entry {index}: the library has {}", entries.len()));
        };
        if inputs.len() != entry.inputs.len() {
            return wrong(format!("entry {:?} takes {} inputs, not {}", entry.name, entry.inputs.len(), inputs.len()));
        }
        let inputs: Vec<_> = inputs.iter().map(Tensor::to_abi).collect();
        let lend = abi::Tensor { data: ptr::null(), bytes: 0, dims: ptr::null(), rank: 0, dtype: 0, memory: abi::HOST };
        let mut outputs = vec![lend; entry.outputs.len()];
        // SAFETY: the arrays have the entry's lengths, and the inputs outlive the call, which only reads them.
        let status =
            unsafe { (self.library.functions().run)(self.raw, index as u32, inputs.as_ptr(), outputs.as_mut_ptr()) };
        self.check(status)?;
        // SAFETY: lent storage stays unchanged until the session's next call, which the borrow of `self` prevents.
        Ok(outputs.iter().zip(&entry.outputs).map(|(raw, port)| unsafe { Tensor::from_abi(raw, port.dtype) }).collect())
    }

    /// Returns recurrent state and variables to their first values.
    pub fn reset(&mut self) -> Result<()> {
        // SAFETY: the session is alive.
        self.check(unsafe { (self.library.functions().reset)(self.raw) })
    }

    fn check(&self, status: i32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the session is alive or, after a failed creation, null. Either has a message.
        let message = unsafe { abi::string((self.library.functions().error)(self.raw)) };
        Err(Error::from_status(status, message.unwrap_or_default()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the session is alive or null, and the library is dropped only afterwards.
        unsafe { (self.library.functions().destroy)(self.raw) }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("library", &self.library).finish_non_exhaustive()
    }
}
