//! Routes each step of a library through a function of the caller's, which can time it.
//!
//! The library exports the pointer [`TIMER`]. It must be set, before the first run, to a function
//! `int32_t timer(int64_t step, Kernel *kernel, void *const *buffers, const int64_t *sizes, int64_t first_task,
//! int64_t end_task)` that calls the kernel and returns its result. Steps are numbered through all the entries.

use std::fmt::Write;

use mim::World;
use mim::program::{KernelId, Program};

use crate::tables::{called_kernels, kernel_symbol};

pub const TIMER: &str = "modelc_timer";

/// The program with a kernel of its own for each step, and the LLVM module that defines those kernels.
pub(crate) fn divert(world: &World) -> (Program, String) {
    let (mut program, mut text) = (world.program.clone(), format!("@{TIMER} = protected global ptr null\n"));
    for id in called_kernels(&program) {
        _ = writeln!(text, "declare hidden i32 @{}(ptr, ptr, i64, i64)", kernel_symbol(id));
    }
    let parameters = "ptr %buffers, ptr %sizes, i64 %first, i64 %end";
    for (number, step) in program.entries.iter_mut().flat_map(|entry| &mut entry.steps).enumerate() {
        let id = KernelId((world.kernels.len() + number) as u32);
        let kernel = kernel_symbol(std::mem::replace(&mut step.kernel, id));
        _ = writeln!(text, "define hidden i32 @{}({parameters}) nounwind {{", kernel_symbol(id));
        _ = writeln!(text, "  %timer = load ptr, ptr @{TIMER}");
        _ = writeln!(text, "  %result = call i32 %timer(i64 {number}, ptr @{kernel}, {parameters})");
        _ = writeln!(text, "  ret i32 %result\n}}");
    }
    (program, text)
}
