//! Does the work in a child process, so that however that ends no temporary file or program stays behind, and a
//! crash or a lack of memory gets a message and a status.

use std::ffi::c_int;
use std::os::unix::process::{ExitStatusExt, parent_id};
use std::path::PathBuf;
use std::process::{self, ExitCode, ExitStatus};
use std::{env, fs, io, mem, ptr, thread};

use coco::{Error, Result};
use libc::{SIGABRT, SIGBUS, SIGCHLD, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGKILL, SIGSEGV, SIGTERM, SIGTRAP, pid_t};
use tempfile::TempDir;

use crate::memory;

const INTERRUPTS: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

/// Gives the status of `work`, or ends by the signal that interrupted it.
///
/// # Safety
/// The process has one thread.
pub unsafe fn supervise(work: impl FnOnce() -> ExitCode) -> Result<ExitCode> {
    // A verb that needs the folder reports its absence.
    let (scratch, supervisor) = (files::temporary_folder().ok(), process::id());
    let watched = Signals::of(&[&INTERRUPTS[..], &[SIGCHLD]].concat());
    watched.mask(libc::SIG_BLOCK);
    // SAFETY: these calls take plain numbers, and with one thread the child inherits no lock.
    let worker = unsafe {
        // A write past the limit on a file's size then fails as one to a full disk does.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::signal(SIGCHLD, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1_u64);
        libc::fork()
    };
    if worker < 0 {
        return Err(Error::machine(format!("cannot start a process: {}", io::Error::last_os_error())));
    } else if worker == 0 {
        // SAFETY: a child starts with one thread.
        return unsafe { become_worker(supervisor, scratch.map(TempDir::keep)) }.map(|()| work());
    }

    let (status, interrupt) = wait_for(worker, &watched);
    if status.signal().is_some() {
        end_orphans();
    }
    drop(scratch);
    if let Some(signal) = interrupt {
        end_by(signal);
    }
    match status.signal() {
        None => Ok(ExitCode::from(status.code().unwrap_or_default() as u8)),
        Some(SIGKILL) => Err(Error::machine("modelc ran out of memory, or was killed")),
        Some(SIGBUS) => Err(Error::machine("a file was cut short while in use, or its disk is full or failing")),
        Some(SIGABRT | SIGFPE | SIGILL | SIGSEGV | SIGTRAP) => Err(Error::bug(format!("modelc crashed ({status})"))),
        Some(signal) => {
            end_by(signal);
            Err(Error::machine(format!("modelc was stopped ({status})")))
        }
    }
}

/// # Safety
/// The process has one thread.
unsafe fn become_worker(supervisor: u32, scratch: Option<PathBuf>) -> Result<()> {
    // SAFETY: no other thread reads the environment.
    unsafe {
        scratch.iter().for_each(|folder| env::set_var("TMPDIR", folder));
        libc::prctl(libc::PR_SET_PDEATHSIG, SIGTERM as u64);
    }
    memory::kill_when_refused();
    Signals::of(&[SIGCHLD]).mask(libc::SIG_UNBLOCK);
    let watch = move || {
        loop {
            let signal = Signals::of(&INTERRUPTS).wait();
            let _whole = files::pause_writing();
            if let Some(folder) = scratch.as_ref().filter(|_| parent_id() != supervisor) {
                fs::remove_dir_all(folder).ok();
            }
            end_by(signal);
        }
    };
    thread::Builder::new()
        .spawn(watch)
        .map(drop)
        .map_err(|error| Error::machine(format!("cannot start a thread: {error}")))
}

/// Passes interrupts on, and gives the last of them beside the worker's status.
fn wait_for(worker: pid_t, watched: &Signals) -> (ExitStatus, Option<c_int>) {
    let (mut status, mut interrupt) = (0, None);
    // SAFETY: `status` is a place for a number, and until the worker is waited for its id is no other process's.
    unsafe {
        while libc::waitpid(worker, &mut status, libc::WNOHANG) == 0 {
            if let Some(signal) = Some(watched.wait()).filter(|&signal| signal != SIGCHLD) {
                interrupt = Some(signal);
                libc::kill(worker, signal);
            }
        }
    }
    (ExitStatus::from_raw(status), interrupt)
}

/// The linker or the Python that the worker left, and then their own children, have become this process's.
fn end_orphans() {
    let children = || fs::read_to_string(format!("/proc/self/task/{}/children", process::id())).unwrap_or_default();
    while let Some(orphan) = children().split_whitespace().next().and_then(|id| id.parse().ok()) {
        // SAFETY: until a child is waited for, its id is no other process's.
        if unsafe { libc::kill(orphan, SIGKILL) != 0 || libc::waitpid(orphan, ptr::null_mut(), 0) != orphan } {
            break;
        }
    }
}

/// Returns only if the signal is ignored, as under `nohup`.
fn end_by(signal: c_int) {
    let signals = Signals::of(&[signal]);
    signals.mask(libc::SIG_UNBLOCK);
    // SAFETY: it takes a plain number.
    unsafe { libc::raise(signal) };
    signals.mask(libc::SIG_BLOCK);
}

struct Signals(libc::sigset_t);

impl Signals {
    fn of(signals: &[c_int]) -> Self {
        // SAFETY: zeros are an empty set.
        unsafe {
            let mut set = mem::zeroed();
            signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
            Self(set)
        }
    }

    /// For this thread, and those that it starts.
    fn mask(&self, how: c_int) {
        // SAFETY: the set is valid.
        unsafe { libc::pthread_sigmask(how, &self.0, ptr::null_mut()) };
    }

    /// Takes one of them, which are blocked.
    fn wait(&self) -> c_int {
        let mut signal = 0;
        // SAFETY: the set is valid, and `signal` is a place for a number.
        unsafe { libc::sigwait(&self.0, &mut signal) };
        signal
    }
}
