//! Lets the caller of a library time each of its steps. Steps are numbered through all the entries.
//!
//! The library exports two pointers, which must be set before the first run. [`TIMER`] is a function
//! `int32_t timer(int64_t step, Kernel *kernel, void *const *buffers, const int64_t *sizes, int64_t first_task,
//! int64_t end_task, int64_t run_start)` that calls a host's kernel and returns its result. [`GPU_TIMER`] is the `GpuTimer` of
//! `support/program.h`, which is told how long a GPU's kernel took.

pub const TIMER: &str = "modelc_timer";
pub const GPU_TIMER: &str = "modelc_gpu_timer";

/// The LLVM text that defines the pointers.
pub(crate) fn pointers() -> String {
    [TIMER, GPU_TIMER].map(|name| format!("@{name} = protected global ptr null\n")).concat()
}

/// Adds to `module` a function that calls this step's kernel through the timer, and returns its symbol.
pub(crate) fn define_wrapper(module: &mut String, step: usize, kernel: &str) -> String {
    let (symbol, parameters) = (format!("timed.{step}"), "ptr %buffers, ptr %sizes, i64 %first, i64 %end, i64 %run");
    *module += &format!(
        "define internal i32 @{symbol}({parameters}) nounwind {{
  %timer = load ptr, ptr @{TIMER}
  %result = call i32 %timer(i64 {step}, ptr @{kernel}, {parameters})
  ret i32 %result
}}
"
    );
    symbol
}
