//! The allocator, which also tells a lack of memory from a crash. Rust, C++ and LLVM each abort when they are refused
//! memory.
//!
//! The passes make and drop many small blocks. glibc scatters those over its heap, so that each takes longer as the
//! graph grows; mimalloc keeps them together.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{c_int, c_long};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use libmimalloc_sys::{mi_option_arena_reserve, mi_option_purge_delay, mi_option_set};
use mimalloc::MiMalloc;

/// LLVM asks for memory in pieces smaller than this, and leaves no trace of a refusal in `errno`.
const SPARE_BYTES: usize = 64 << 20;

/// Whether Rust has been refused a piece, of any size.
static IS_REFUSED: AtomicBool = AtomicBool::new(false);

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

/// Stops the delayed return of freed pages, which would hide a growth of resident memory that is being measured.
pub fn keep_freed_pages() {
    // SAFETY: it takes plain numbers.
    unsafe { mi_option_set(mi_option_purge_delay, -1) };
}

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

// SAFETY: each call goes to mimalloc as it is.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        watched(unsafe { MiMalloc.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        watched(unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        watched(unsafe { MiMalloc.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
