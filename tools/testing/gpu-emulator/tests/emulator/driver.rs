//! The shared library, called as a C program calls it. The driver is one for the process and reads its settings once,
//! so each test runs in a process of its own.

use std::ffi::{CStr, CString, c_char};
use std::process::Command;
use std::sync::LazyLock;

use libloading::Library;

use crate::harness::kernel;

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: the library has no initialisers of its own.
    unsafe { Library::new(modelc_gpu_emulator::shared_build()) }.unwrap()
});

/// Calls a function with every argument in a 64-bit word, which is how both 64-bit ABIs pass narrower ones.
macro_rules! call {
    ($name:ident($($argument:expr),*) -> $result:ty) => {{
        type Function = unsafe extern "C" fn($(call!(@word $argument)),*) -> $result;
        // SAFETY: each test passes the arguments that `cuda.h` declares.
        unsafe { LIBRARY.get::<Function>(stringify!($name)).unwrap()($($argument as usize),*) }
    }};
    (@word $argument:expr) => { usize };
    ($name:ident $arguments:tt) => { call!($name $arguments -> u32) };
}

macro_rules! ok {
    ($($call:tt)*) => { assert_eq!(call!($($call)*), 0) };
}

/// Calls a function whose first argument receives its result.
macro_rules! get {
    ($name:ident($($argument:expr),*)) => {{
        let mut result = 0usize;
        ok!($name(&raw mut result $(, $argument)*));
        result
    }};
}

/// Starts the running test again in a new process with these settings, and runs `body` there.
fn isolated(settings: &[(&str, &str)], body: impl FnOnce()) {
    if std::env::var_os("MODELC_ISOLATED_TEST").is_some() {
        return body();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env("MODELC_ISOLATED_TEST", "1")
        .envs(settings.iter().map(|(name, value)| (format!("MODELC_EMULATOR_{name}"), value)))
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("1 passed"), "{text}{}", String::from_utf8_lossy(&output.stderr));
}

fn enter_context(device: usize) {
    ok!(cuInit(0));
    let context = get!(cuDevicePrimaryCtxRetain(device));
    ok!(cuCtxPushCurrent_v2(context));
}

fn text(pointer: usize) -> String {
    // SAFETY: the library returns terminated strings that stay valid.
    unsafe { CStr::from_ptr(pointer as *const c_char) }.to_string_lossy().into()
}

fn module_text(body: &str) -> CString {
    CString::new(kernel(".version 7.0\n.target sm_80\n.address_size 64\n", body)).unwrap()
}

const DOUBLE: &str = "ld.global.b32 %r0, [%mine]; add.s32 %r0, %r0, %r0; st.global.b32 [%result], %r0;";

#[test]
fn graphs_replay_launches_and_copies() {
    isolated(&[], || {
        enter_context(0);
        let source = module_text(DOUBLE);
        let module = get!(cuModuleLoadDataEx(source.as_ptr(), 0, 0, 0));
        let function = get!(cuModuleGetFunction(module, c"k".as_ptr()));
        let (stream, buffer, pinned) = (get!(cuStreamCreate(1)), get!(cuMemAlloc_v2(8)), get!(cuMemHostAlloc(8, 2)));
        let (start, end) = (get!(cuEventCreate(0)), get!(cuEventCreate(0)));
        let mut arguments = [buffer, get!(cuMemHostGetDevicePointer_v2(pinned, 0))];
        let pointers = [&raw const arguments[0], &raw const arguments[1]];
        let (input, mut output) = ([3u32, 4], [0u32; 2]);
        let attribute = [6usize, 1, 0, 0, 0, 0, 0, 0, 0];
        let config = [1 << 32 | 1, 2 << 32 | 1, 1 << 32 | 1, 0, stream, attribute.as_ptr() as usize, 1];

        assert_eq!(call!(cuStreamBeginCapture_v2(0, 1)), 900);
        ok!(cuStreamBeginCapture_v2(stream, 1));
        ok!(cuMemcpyHtoDAsync_v2(buffer, input.as_ptr(), 8, stream));
        ok!(cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 0, stream, pointers.as_ptr(), 0));
        // SAFETY: the pointers are to live words that nothing else is using.
        unsafe { (&raw mut arguments).write_volatile([pinned, buffer]) };
        ok!(cuLaunchKernelEx(config.as_ptr(), function, pointers.as_ptr(), 0));
        let mut graph = 0usize;
        ok!(cuStreamEndCapture(stream, &raw mut graph));
        let executable = get!(cuGraphInstantiateWithFlags(graph, 0));
        ok!(cuGraphDestroy(graph));
        assert_eq!(call!(emulator_launches() -> u64), 0);

        ok!(cuEventRecord(start, stream));
        ok!(cuGraphLaunch(executable, stream));
        ok!(cuEventRecord(end, stream));
        ok!(cuStreamSynchronize(stream));
        ok!(cuMemcpyDtoH_v2(output.as_mut_ptr(), buffer, 8));
        assert_eq!(output, [12, 16]);
        // Two launches of 12 instructions, at a microsecond and a nanosecond each.
        assert_eq!(f32::from_bits(get!(cuEventElapsedTime(start, end)) as u32), 0.002_024);
        assert_eq!([call!(emulator_launches() -> u64), call!(emulator_graph_launches() -> u64)], [2, 1]);
        assert_eq!([call!(emulator_copied_bytes() -> u64), call!(emulator_live_objects() -> u64)], [16, 8]);

        ok!(cuStreamBeginCapture_v2(stream, 1));
        assert_eq!(call!(cuMemFree_v2(buffer)), 900);
        assert_eq!(call!(cuStreamEndCapture(stream, &raw mut graph)), 901);

        ok!(cuGraphExecDestroy(executable));
        ok!(cuEventDestroy_v2(start));
        ok!(cuEventDestroy_v2(end));
        ok!(cuMemFree_v2(buffer));
        ok!(cuMemFreeHost(pinned));
        ok!(cuStreamDestroy_v2(stream));
        ok!(cuModuleUnload(module));
        assert_eq!(call!(cuModuleUnload(module)), 400);
        ok!(cuDevicePrimaryCtxRelease_v2(0));
        assert_eq!(call!(emulator_live_objects() -> u64), 0);
    });
}

#[test]
fn contexts_belong_to_threads_and_memory_to_devices() {
    isolated(&[("DEVICES", "2")], || {
        let mut result = 0usize;
        assert_eq!(call!(cuDeviceGetCount(&raw mut result)), 3);
        enter_context(1);
        let other = std::thread::spawn(move || call!(cuMemAlloc_v2(&raw mut result, 4)));
        assert_eq!(other.join().unwrap(), 201);
        let (outer, buffer) = (get!(cuCtxGetCurrent()), get!(cuMemAlloc_v2(64)));
        let attributes = [9, 11, 12].map(|attribute: usize| get!(cuPointerGetAttribute(attribute, buffer + 5)));
        assert_eq!(attributes, [1, buffer, 64]);
        assert_eq!(call!(cuPointerGetAttribute(&raw mut result, 9, &raw const outer)), 1);
        ok!(cuMemcpyHtoD_v2(buffer, [0u8; 64].as_ptr(), 64));
        assert_eq!(call!(cuMemcpyDtoDAsync_v2(buffer + 40, buffer, 25, 0)), 1);

        enter_context(0);
        let source = module_text(DOUBLE);
        let module = get!(cuModuleLoadDataEx(source.as_ptr(), 0, 0, 0));
        let function = get!(cuModuleGetFunction(module, c"k".as_ptr()));
        let pointers = [&raw const buffer; 2];
        assert_eq!(call!(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, pointers.as_ptr(), 0)), 700);
        assert!(text(call!(emulator_report() -> usize)).starts_with("cuLaunchKernel: kernel k, PTX line 10"));
        assert_eq!(call!(cuLaunchKernel(function, 1, 2, 1, 1, 1, 1, 0, 0, pointers.as_ptr(), 0)), 801);
        assert_ne!(get!(cuCtxPopCurrent_v2()), outer);
        assert_eq!(get!(cuCtxGetCurrent()), outer);
    });
}

#[test]
fn settings_shape_the_device() {
    isolated(&[("CAPABILITY", "75"), ("DRIVER", "11040"), ("MEMORY", "100"), ("FAIL", "cuStreamCreate:2")], || {
        enter_context(0);
        assert_eq!(get!(cuDriverGetVersion()), 11040);
        assert_eq!([75, 76].map(|attribute: usize| get!(cuDeviceGetAttribute(attribute, 0))), [7, 5]);
        let (mut result, mut log) = (0usize, [1u8; 20]);
        assert_eq!(call!(cuMemAlloc_v2(&raw mut result, 101)), 2);
        assert_eq!([(); 3].map(|()| call!(cuStreamCreate(&raw mut result, 0))), [0, 999, 0]);

        let (source, options, mut values) = (module_text(""), [5u32, 6], [log.as_mut_ptr() as usize, log.len()]);
        assert_eq!(
            call!(cuModuleLoadDataEx(&raw mut result, source.as_ptr(), 2, options.as_ptr(), values.as_mut_ptr())),
            218
        );
        assert_eq!(&log, b"the target sm_80 is\0");
        ok!(cuGetErrorName(218, &raw mut result));
        assert_eq!(text(result), "CUDA_ERROR_INVALID_PTX");
    });
}

#[test]
fn no_device() {
    isolated(&[("DEVICES", "0")], || assert_eq!(call!(cuInit(0)), 100));
}
