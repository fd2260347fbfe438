//! Sets up the allocator, and tells a lack of memory from a crash: Rust, C++ and LLVM all abort in both cases.

use std::ffi::{c_int, c_long, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use libmimalloc_sys::{mi_collect, mi_option_arena_reserve, mi_option_purge_delay, mi_option_set, mi_register_error};

/// The passes make and drop many small blocks. glibc scatters those over its heap, so that each takes longer as the
/// graph grows; mimalloc keeps them together.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A cap on memory counts what is only reserved, and LLVM needs its share. Rust allocates before `main`, so this must
/// come sooner.
#[used]
#[unsafe(link_section = ".init_array")]
static RESERVE_IN_SMALL_STEPS: extern "C" fn() = {
    extern "C" fn set() {
        const KIBIBYTES: c_long = 32 << 10;
        // SAFETY: it takes plain numbers.
        unsafe { mi_option_set(mi_option_arena_reserve, KIBIBYTES) };
    }
    set
};

/// Returns freed pages now rather than in a second, by when a large library may have been read in beside them.
pub fn return_freed_pages() {
    // SAFETY: it takes a plain flag.
    unsafe { mi_collect(true) };
}

/// Stops the delayed return of freed pages, which would hide a growth of resident memory that is being measured.
pub fn keep_freed_pages() {
    // SAFETY: it takes plain numbers.
    unsafe { mi_option_set(mi_option_purge_delay, -1) };
}

/// From now on, an abort for lack of memory ends the process with SIGKILL, as the kernel's OOM killer would.
pub fn kill_when_out_of_memory() {
    /// LLVM uses another allocator, in pieces smaller than this. If so much cannot be mapped, it has run out.
    const SPARE_BYTES: usize = 64 << 20;
    static ALLOCATION_FAILED: AtomicBool = AtomicBool::new(false);
    extern "C" fn on_error(code: c_int, _: *mut c_void) {
        ALLOCATION_FAILED.fetch_or(matches!(code, libc::ENOMEM | libc::EOVERFLOW), Ordering::Relaxed);
    }
    extern "C" fn on_abort(_: c_int) {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: they take plain numbers, and a new mapping disturbs no other.
        unsafe {
            let is_out = ALLOCATION_FAILED.load(Ordering::Relaxed)
                || libc::mmap(ptr::null_mut(), SPARE_BYTES, access, kind, -1, 0) == libc::MAP_FAILED;
            libc::signal(libc::SIGABRT, libc::SIG_DFL);
            libc::raise(if is_out { libc::SIGKILL } else { libc::SIGABRT });
        }
    }
    // SAFETY: neither handler allocates or takes a lock.
    unsafe {
        mi_register_error(Some(on_error), ptr::null_mut());
        libc::signal(libc::SIGABRT, on_abort as extern "C" fn(c_int) as libc::sighandler_t);
    }
}
