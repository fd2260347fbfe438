//! Does the work in a child process, so that however that ends no temporary file or program stays behind, and a
//! crash or a lack of memory gets a message and a status.

use std::ffi::c_int;
use std::os::unix::process::{ExitStatusExt, parent_id};
use std::process::{self, ExitCode, ExitStatus};
use std::{env, fs, io, mem, ptr, thread};

use coco::{Error, Result};
use libc::{
    SIG_BLOCK, SIG_UNBLOCK, SIGABRT, SIGBUS, SIGCHLD, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGKILL, SIGSEGV, SIGTERM,
    SIGTRAP, pid_t,
};

use crate::memory;

const INTERRUPTS: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

/// Gives the status of `work`, or ends by the signal that interrupted it.
///
/// # Safety
/// The process has one thread.
pub unsafe fn supervise(work: impl FnOnce() -> ExitCode) -> Result<ExitCode> {
    // A verb that needs the folder reports its absence.
    let (scratch, supervisor) = (files::temporary_folder().ok(), process::id());
    mask(SIG_BLOCK, &INTERRUPTS);
    // SAFETY: no other thread reads the environment or holds a lock, and the other calls take plain numbers.
    let worker = unsafe {
        scratch.iter().for_each(|folder| env::set_var("TMPDIR", folder.path()));
        // A write past the limit on a file's size then fails as one to a full disk does.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::signal(SIGCHLD, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1_u64);
        libc::fork()
    };
    if worker < 0 {
        return Err(Error::machine(format!("cannot start a process: {}", io::Error::last_os_error())));
    } else if worker == 0 {
        // SAFETY: it takes plain numbers.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, SIGTERM as u64) };
        memory::kill_when_out_of_memory();
        let scratch = scratch.map(tempfile::TempDir::keep);
        let handle_interrupts = move || loop {
            let (signal, _paused) = (wait(&INTERRUPTS), files::pause_writing());
            // If the supervisor was killed, nothing else will clean up.
            scratch.iter().filter(|_| parent_id() != supervisor).for_each(|folder| _ = fs::remove_dir_all(folder));
            end_by(signal);
        };
        let refused = |error| Error::machine(format!("cannot start a thread: {error}"));
        return thread::Builder::new().spawn(handle_interrupts).map(|_| work()).map_err(refused);
    }

    let (status, interrupt) = wait_for(worker);
    if status.signal().is_some() {
        end_orphans();
    }
    drop(scratch);
    interrupt.into_iter().for_each(end_by);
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

/// Passes interrupts on, and gives the last of them beside the worker's status.
fn wait_for(worker: pid_t) -> (ExitStatus, Option<c_int>) {
    let (watched, mut status, mut interrupt) = ([&INTERRUPTS[..], &[SIGCHLD]].concat(), 0, None);
    mask(SIG_BLOCK, &watched);
    // SAFETY: `status` is a place for a number, and until the worker is waited for its id is no other process's.
    unsafe {
        while libc::waitpid(worker, &mut status, libc::WNOHANG) == 0 {
            if let Some(signal) = Some(wait(&watched)).filter(|&signal| signal != SIGCHLD) {
                interrupt = Some(signal);
                libc::kill(worker, signal);
            }
        }
    }
    (ExitStatus::from_raw(status), interrupt)
}

/// Kills what the worker left running, such as the linker or Python. As their subreaper, this process inherits them.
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
    mask(SIG_UNBLOCK, &[signal]);
    // SAFETY: it takes a plain number.
    unsafe { libc::raise(signal) };
    mask(SIG_BLOCK, &[signal]);
}

/// Blocks or unblocks signals for this thread and those that it starts, and gives them as a set.
fn mask(how: c_int, signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: zeros are an empty set.
    unsafe {
        let mut set = mem::zeroed();
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(how, &set, ptr::null_mut());
        set
    }
}

/// The next of these signals to arrive.
fn wait(signals: &[c_int]) -> c_int {
    let mut signal = 0;
    // SAFETY: the set is valid, and `signal` is a place for a number.
    unsafe { libc::sigwait(&mask(SIG_BLOCK, signals), &mut signal) };
    signal
}
