//! Tells a lack of memory from a crash. Rust, C++ and LLVM each abort when they are refused memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

/// LLVM asks for memory in pieces smaller than this, and leaves no trace of a refusal in `errno`.
const SPARE_BYTES: usize = 64 << 20;

/// Whether Rust has been refused a piece, of any size.
static IS_REFUSED: AtomicBool = AtomicBool::new(false);

/// From now on, a process that is refused memory ends as it would under the kernel's killer.
pub fn kill_when_refused() {
    extern "C" fn on_abort(_: c_int) {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: they take plain numbers, and a new mapping disturbs no other.
        unsafe {
            let is_spent = libc::mmap(ptr::null_mut(), SPARE_BYTES, access, kind, -1, 0) == libc::MAP_FAILED;
            libc::signal(libc::SIGABRT, libc::SIG_DFL);
            libc::raise(if is_spent || IS_REFUSED.load(Ordering::Relaxed) { libc::SIGKILL } else { libc::SIGABRT });
        }
    }
    // SAFETY: the handler calls only what is safe in one.
    unsafe { libc::signal(libc::SIGABRT, on_abort as extern "C" fn(c_int) as libc::sighandler_t) };
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

struct Watched;

fn watched(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        IS_REFUSED.store(true, Ordering::Relaxed);
    }
    block
}

// SAFETY: each call goes to the system's allocator as it is.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        watched(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        watched(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        watched(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
