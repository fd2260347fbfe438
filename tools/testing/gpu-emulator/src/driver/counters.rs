//! What tests may ask the emulator beyond the driver's interface.

use std::ffi::c_char;

use super::lock;

/// Kernels run, in graphs too.
#[unsafe(no_mangle)]
extern "C" fn emulator_launches() -> u64 {
    lock().counters.launches
}

#[unsafe(no_mangle)]
extern "C" fn emulator_graph_launches() -> u64 {
    lock().counters.graph_launches
}

/// Bytes copied in any direction, in graphs too.
#[unsafe(no_mangle)]
extern "C" fn emulator_copied_bytes() -> u64 {
    lock().counters.copied_bytes
}

/// Allocations, modules, streams, graphs, events and context retains that are not yet given back.
#[unsafe(no_mangle)]
extern "C" fn emulator_live_objects() -> u64 {
    let driver = lock();
    let objects = &driver.objects;
    let memory = objects.allocations.len() + objects.modules.0.len();
    let graphs = objects.graphs.0.len() + objects.executables.0.len();
    (memory + graphs + objects.streams.0.len() + objects.events.0.len()) as u64 + driver.retains.iter().sum::<u64>()
}

/// The last fault, or an empty string. The text stays valid.
#[unsafe(no_mangle)]
extern "C" fn emulator_report() -> *const c_char {
    lock().reports.last().map_or(c"".as_ptr(), |report| report.as_ptr())
}
