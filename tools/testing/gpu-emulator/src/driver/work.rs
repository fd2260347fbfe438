//! What a stream can be asked to do. Work runs at once, unless its stream is capturing a graph.

use super::Handle;
use super::state::Driver;
use super::status::{Outcome, Status};
use crate::Launch;
use crate::memory::DEVICE_START;

/// Host memory is held by its address, and is read or written each time the work runs.
#[derive(Clone)]
pub enum Work {
    Kernel { function: Handle, launch: Launch, parameters: Vec<u8> },
    Upload { to: u64, from: usize, bytes: usize },
    Download { to: usize, from: u64, bytes: usize },
    Copy { to: u64, from: u64, bytes: usize },
    Fill { to: u64, word: u32, bytes: usize },
}

impl Driver {
    /// Checks what the real driver checks when work is submitted.
    fn validate(&mut self, work: &Work) -> Outcome {
        let (host, device, bytes) = match *work {
            Work::Kernel { function, launch, .. } => {
                let (module, index) = self.objects.function(function, self.device.ordinal)?;
                return Ok(launch.check(&module.kernels[index])?);
            }
            Work::Upload { to: device, from: host, bytes } | Work::Download { to: host, from: device, bytes } => {
                (Some(host as u64), [device; 2], bytes)
            }
            Work::Copy { to, from, bytes } => (None, [to, from], bytes),
            Work::Fill { to, bytes, .. } => (None, [to; 2], bytes),
        };
        if let Some(host) = host {
            if host == 0 || host >= DEVICE_START {
                return Status::INVALID_VALUE.because(format!("{host:#x} is not a host address"));
            }
            // Pinned memory has known bounds, so a copy is held to them.
            if self.device.span(host, 1).is_ok() {
                self.device.span(host, bytes)?;
            }
        }
        device.into_iter().try_for_each(|address| Ok(self.device.span(address, bytes).map(drop)?))
    }

    /// # Safety
    /// The host memory that `work` names is valid for it.
    pub unsafe fn perform(&mut self, work: &Work) -> Outcome {
        match *work {
            Work::Kernel { function, launch, ref parameters } => {
                let (module, index) = self.objects.function(function, self.device.ordinal)?;
                self.counters.launches += 1;
                self.device.launch_packed(module, index, launch, parameters)?;
            }
            Work::Upload { to, from, bytes } => {
                let (region, range) = self.device.span(to, bytes)?;
                let target = region.overwrite(range).as_mut_ptr();
                // SAFETY: the caller vouches for the source, and the target holds `bytes`.
                unsafe { target.copy_from(std::ptr::with_exposed_provenance(from), bytes) };
                self.counters.copied_bytes += bytes as u64;
            }
            Work::Download { to, from, bytes } => {
                let (region, range) = self.device.span(from, bytes)?;
                // SAFETY: the caller vouches for the target, and the source holds `bytes`.
                unsafe { region.bytes(range).as_ptr().copy_to(std::ptr::with_exposed_provenance_mut(to), bytes) };
                self.counters.copied_bytes += bytes as u64;
            }
            Work::Fill { to, word, bytes } => {
                let (region, range) = self.device.span(to, bytes)?;
                region.overwrite(range).as_chunks_mut().0.fill(word.to_le_bytes());
            }
            Work::Copy { to, from, bytes } => {
                self.device.copy(to, from, bytes)?;
                self.counters.copied_bytes += bytes as u64;
            }
        }
        Ok(())
    }

    /// # Safety
    /// The host memory that `work` names is valid for it now, or whenever a graph that captures it is launched.
    pub unsafe fn submit(&mut self, stream: Handle, work: Work) -> Outcome {
        let empty = matches!(
            work,
            Work::Upload { bytes: 0, .. } | Work::Download { bytes: 0, .. } | Work::Copy { bytes: 0, .. }
        );
        let validity = if empty { Ok(()) } else { self.validate(&work) };
        match self.capture(stream)? {
            Some(capture) if capture.spoiled => Err(Status::STREAM_CAPTURE_INVALIDATED.into()),
            _ if empty => Ok(()),
            Some(capture) => {
                capture.spoiled = validity.is_err();
                validity.map(|()| capture.work.push(work))
            }
            // SAFETY: the caller's promise.
            None => validity.and_then(|()| unsafe { self.perform(&work) }),
        }
    }
}
