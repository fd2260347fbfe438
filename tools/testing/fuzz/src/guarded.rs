//! Buffers that touch a page which faults, so that an access of even one byte outside them ends the process.

use std::io;

use memmap2::MmapMut;

/// No machine's pages are larger.
const PAGE: usize = 64 << 10;

pub struct GuardedBuffer {
    map: MmapMut,
    start: usize,
}

impl GuardedBuffer {
    /// A copy of the bytes. One that ends at its guard page is aligned only as far as its length is.
    pub fn new(bytes: &[u8], ends_at_guard: bool) -> io::Result<GuardedBuffer> {
        let (length, room) = (bytes.len(), bytes.len().next_multiple_of(PAGE));
        let mut map = MmapMut::map_anon(room + 2 * PAGE)?;
        let start = PAGE + if ends_at_guard { room - length } else { 0 };
        map[start..][..length].copy_from_slice(bytes);
        let guarded = GuardedBuffer { map, start };
        [0, PAGE + room].into_iter().try_for_each(|at| guarded.protect(at, PAGE, libc::PROT_NONE))?;
        Ok(guarded)
    }

    pub fn read_only(self) -> io::Result<GuardedBuffer> {
        self.protect(PAGE, self.map.len() - 2 * PAGE, libc::PROT_READ).map(|()| self)
    }

    fn protect(&self, at: usize, length: usize, access: i32) -> io::Result<()> {
        // SAFETY: the pages are this mapping's own, and Rust touches none of them afterwards.
        let status = unsafe { libc::mprotect(self.map.as_ptr().add(at).cast_mut().cast(), length, access) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub fn address(&mut self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(self.start)
    }
}
