//! Runs a library's entries. The borrow checker holds callers to the rules that `modelc.h` states in words.

use std::{fmt, ptr};

use crate::options::ParallelFor;
use crate::{Argument, Error, Library, Options, Outputs, Processor, Result, Tensor, abi, typed};

/// The memory, state and workers for one run at a time. It keeps its library loaded.
pub struct Session {
    raw: abi::Session,
    library: Library,
    processor: Processor,
    _parallel_for: Option<ParallelFor>,
}

// SAFETY: a session is tied to no thread, and `&mut self` lets it serve only one call at a time.
unsafe impl Send for Session {}
// SAFETY: through `&self`, only `beside` touches `raw`, and the library then reads what never changes.
unsafe impl Sync for Session {}

impl Session {
    pub(crate) fn create(library: Library, options: &Options, share_with: abi::Session) -> Result<Self> {
        let run_on = match options.run_on {
            None => abi::ON_ANY,
            Some(Processor::Cpu) => abi::ON_CPU,
            Some(Processor::Cuda) => abi::ON_CUDA,
        };
        let (size, mut chosen) = (size_of::<abi::Options>() as u32, abi::ON_ANY);
        let Options { threads, device, seed, .. } = *options;
        let scheduler = options.parallel_for.clone();
        let options = abi::Options {
            size,
            threads,
            run_on,
            device,
            stream: ptr::null_mut(),
            chosen: &mut chosen,
            share_with,
            parallel_for: scheduler.as_ref().map(|_| ParallelFor::call as abi::ParallelFor),
            parallel_context: scheduler.as_ref().map_or(ptr::null(), ParallelFor::context),
            seed,
        };
        let mut session = Self { raw: ptr::null_mut(), library, processor: Processor::Cpu, _parallel_for: scheduler };
        // SAFETY: every pointer is valid for the call, and the session keeps the parallel-for alive.
        let status = unsafe { session.library.code().create(&options, &mut session.raw) };
        session.check(status)?;
        if chosen == abi::ON_CUDA {
            session.processor = Processor::Cuda;
        }
        Ok(session)
    }

    /// A session of any library that uses this one's workers, so that the two do not fight over the cores.
    ///
    /// There are as many workers as the most demanding session needs, and the sessions may be dropped in any order.
    pub fn beside(&self, library: &Library, options: &Options) -> Result<Session> {
        Session::create(library.clone(), options, self.raw)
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
        let inputs: Vec<_> = inputs.iter().map(Tensor::to_abi).collect();
        let mut outputs = vec![abi::Tensor::LENT; self.library.entry_at(index)?.outputs.len()];
        // SAFETY: the inputs outlive the call, and the outputs have no storage.
        unsafe { self.run_raw(index, &inputs, &mut outputs) }?;
        let ports = &self.library.entries()[index].outputs;
        // SAFETY: lent storage stays unchanged until the session's next call, which the borrow of `self` prevents.
        Ok(outputs.iter().zip(ports).map(|(raw, port)| unsafe { Tensor::from_abi(raw, port.dtype) }).collect())
    }

    /// Runs the main entry on inputs that are given by port, in any order. See [`Input`](crate::Input).
    pub fn call<'a>(&mut self, arguments: impl IntoIterator<Item = Argument<'a>>) -> Result<Outputs<'_>> {
        self.call_at(0, arguments)
    }

    /// As [`Session::call`], for the entry of this name.
    pub fn call_entry<'a>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<Outputs<'_>> {
        self.call_at(self.library.position_of(name)?, arguments)
    }

    fn call_at<'a>(&mut self, index: usize, arguments: impl IntoIterator<Item = Argument<'a>>) -> Result<Outputs<'_>> {
        let inputs = typed::in_order(self.library.entry_at(index)?, arguments)?;
        self.call_in_order(index, &inputs)
    }

    #[doc(hidden)]
    pub fn call_in_order(&mut self, index: usize, inputs: &[Tensor<'_>]) -> Result<Outputs<'_>> {
        let library = self.library.clone();
        Ok(Outputs::new(library, index, self.run_entry(index, inputs)?))
    }

    /// # Safety
    /// The tensors keep the rules of `modelc_run`.
    #[doc(hidden)]
    pub unsafe fn run_raw(&mut self, index: usize, inputs: &[abi::Tensor], outputs: &mut [abi::Tensor]) -> Result<()> {
        let entry = self.library.entry_at(index)?;
        let counts =
            [("takes", "inputs", &entry.inputs, inputs.len()), ("gives", "outputs", &entry.outputs, outputs.len())];
        if let Some((verb, role, ports, given)) = counts.iter().find(|(.., ports, given)| ports.len() != *given) {
            return Err(Error::bad_argument(format!(
                "entry {:?} {verb} {} {role}, not {given}",
                entry.name,
                ports.len()
            )));
        }
        // SAFETY: the arrays have the entry's lengths, and the caller promises the rest.
        self.check(unsafe { self.library.code().run(self.raw, index as u32, inputs, outputs) })
    }

    /// Returns recurrent state and variables to their first values.
    pub fn reset(&mut self) -> Result<()> {
        // SAFETY: the session is alive.
        self.check(unsafe { self.library.code().reset(self.raw) })
    }

    fn check(&self, status: i32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the session is alive or, after a failed creation, null. Either has a message.
        Err(Error::from_status(status, unsafe { self.library.code().error(self.raw) }))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the session is alive or null, and the library is dropped only afterwards.
        unsafe { self.library.code().destroy(self.raw) }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("library", &self.library).finish_non_exhaustive()
    }
}
