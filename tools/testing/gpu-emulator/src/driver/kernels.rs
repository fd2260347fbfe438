//! Modules, their functions, and launches.

use std::ffi::{CStr, c_char};

use super::state::{Driver, Objects};
use super::status::{Outcome, Status};
use super::work::Work;
use super::{Handle, Out, in_context, write_text};
use crate::device::pack;
use crate::{Launch, Module};

// The values of `CUjit_option`, `CUfunction_attribute` and `CUlaunchAttributeID`.
const INFO_LOG_BUFFER: u32 = 3;
const ERROR_LOG_BUFFER: u32 = 5;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
const PREFERRED_SHARED_MEMORY_CARVEOUT: u32 = 9;
const IGNORE: u32 = 0;
const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;

impl Objects {
    pub fn function(&mut self, function: Handle, device: usize) -> Outcome<(&mut Module, usize)> {
        let (module, index) = *self.functions.get(function, device)?;
        Ok((self.modules.get(module, device)?, index))
    }
}

/// Fills the log whose buffer is the option `buffer`. The next option is its size, which becomes the bytes written.
///
/// # Safety
/// The values are what their options call for.
unsafe fn write_log(options: &[u32], values: &mut [*mut u8], buffer: u32, text: &str) {
    let find = |wanted| options.iter().position(|&option| option == wanted);
    if let (Some(buffer), Some(size)) = (find(buffer), find(buffer + 1)) {
        // SAFETY: the caller's buffer has the size given, which is an `unsigned` in the place of a pointer.
        let written = unsafe { write_text(values[buffer], values[size].addr() as u32 as usize, text) };
        values[size] = std::ptr::without_provenance_mut(written);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: Out<Handle>,
    image: *const c_char,
    count: u32,
    options: *const u32,
    values: *mut *mut u8,
) -> Status {
    in_context("cuModuleLoadDataEx", |driver| {
        if image.is_null() || module.0.is_null() || (count != 0 && (options.is_null() || values.is_null())) {
            return Err(Status::INVALID_VALUE.into());
        }
        // SAFETY: PTX is passed as a terminated string.
        let Some(text) = unsafe { CStr::from_ptr(image) }.to_str().ok().filter(|text| text.is_ascii()) else {
            return Status::INVALID_IMAGE.because("the image is not ASCII text");
        };
        let loaded = driver.device.load(text);
        if count != 0 {
            let errors = loaded.as_ref().err().map(ToString::to_string).unwrap_or_default();
            // SAFETY: both arrays have `count` entries, and each value suits its option.
            unsafe {
                let options = std::slice::from_raw_parts(options, count as usize);
                let values = std::slice::from_raw_parts_mut(values, count as usize);
                write_log(options, values, INFO_LOG_BUFFER, "");
                write_log(options, values, ERROR_LOG_BUFFER, &errors);
            }
        }
        module.set(driver.create(|objects| &mut objects.modules, loaded?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Status {
    in_context("cuModuleUnload", |driver| {
        driver.device.unload(driver.objects.modules.remove(module)?);
        driver.objects.functions.0.retain(|_, (_, (owner, _))| *owner != module);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: *const c_char) -> Status {
    in_context("cuModuleGetFunction", |driver| {
        if name.is_null() {
            return Err(Status::INVALID_VALUE.into());
        }
        // SAFETY: the name is a terminated string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let index = driver.objects.modules.get(module, driver.device.ordinal)?.find(&name)?;
        function.set(driver.create(|objects| &mut objects.functions, (module, index)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32) -> Status {
    in_context("cuFuncSetAttribute", |driver| {
        let (module, index) = driver.objects.function(function, driver.device.ordinal)?;
        match (attribute, value) {
            (MAX_DYNAMIC_SHARED_SIZE_BYTES, 0..) => Ok(module.set_shared_limit(index, value as usize)?),
            (PREFERRED_SHARED_MEMORY_CARVEOUT, -1..=100) => Ok(()),
            _ => Status::INVALID_VALUE.because(format!("attribute {attribute} cannot be {value}")),
        }
    })
}

/// The two ways in which a launch passes its arguments.
struct Arguments {
    pointers: *const *const u8,
    /// Pairs of a key and a value, up to a key of 0: key 1 has the packed buffer, and key 2 points to its size.
    extra: *const *const u8,
}

impl Arguments {
    /// # Safety
    /// The arguments match the kernel's parameters.
    unsafe fn pack(&self, parameters: &[std::ops::Range<usize>]) -> Outcome<Vec<u8>> {
        let bytes = parameters.last().map_or(0, |last| last.end);
        match (self.pointers.is_null(), self.extra.is_null()) {
            (true, true) if bytes == 0 => Ok(Vec::new()),
            (false, true) => {
                // SAFETY: there is a pointer for each parameter.
                let pointers = unsafe { std::slice::from_raw_parts(self.pointers, parameters.len()) };
                if pointers.iter().any(|pointer| pointer.is_null()) {
                    return Status::INVALID_VALUE.because("a pointer to an argument is null");
                }
                // SAFETY: each points to a value of its parameter's size.
                let value =
                    |(&at, place): (_, &std::ops::Range<_>)| unsafe { std::slice::from_raw_parts(at, place.len()) };
                Ok(pack(parameters, pointers.iter().zip(parameters).map(value)))
            }
            // SAFETY: the list ends with a key of 0, each other key has a value, and the buffer has the size given.
            (true, false) => unsafe {
                let (mut buffer, mut size, mut entry) = (std::ptr::null(), 0, self.extra);
                while !(*entry).is_null() {
                    match ((*entry).addr(), *entry.add(1)) {
                        (1, value) => buffer = value,
                        (2, value) if !value.is_null() => size = value.cast::<usize>().read_unaligned(),
                        _ => return Status::INVALID_VALUE.because("`extra` has an unknown key"),
                    }
                    entry = entry.add(2);
                }
                if buffer.is_null() || size < bytes {
                    return Status::INVALID_VALUE.because(format!("the kernel takes {bytes} bytes of arguments"));
                }
                Ok(std::slice::from_raw_parts(buffer, bytes).to_vec())
            },
            _ => Status::INVALID_VALUE.because("arguments come through one of `kernelParams` and `extra`"),
        }
    }
}

impl Driver {
    /// # Safety
    /// The arguments match the kernel's parameters.
    unsafe fn launch(&mut self, function: Handle, launch: Launch, stream: Handle, arguments: Arguments) -> Outcome {
        let (module, index) = self.objects.function(function, self.device.ordinal)?;
        // SAFETY: the caller's promise; a kernel names no host memory.
        unsafe {
            let parameters = arguments.pack(&module.kernels[index].program.parameters)?;
            self.submit(stream, Work::Kernel { function, launch, parameters })
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Handle,
    pointers: *const *const u8,
    extra: *const *const u8,
) -> Status {
    let launch = Launch { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared_bytes };
    // SAFETY: the caller passes the kernel's arguments.
    in_context("cuLaunchKernel", |driver| unsafe {
        driver.launch(function, launch, stream, Arguments { pointers, extra })
    })
}

/// `CUlaunchConfig`
#[repr(C)]
struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

/// `CUlaunchAttribute`
#[repr(C)]
struct LaunchAttribute {
    id: u32,
    value: [u64; 8],
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernelEx(
    config: Option<&LaunchConfig>,
    function: Handle,
    pointers: *const *const u8,
    extra: *const *const u8,
) -> Status {
    in_context("cuLaunchKernelEx", |driver| {
        let config =
            config.filter(|c| c.attribute_count == 0 || !c.attributes.is_null()).ok_or(Status::INVALID_VALUE)?;
        for index in 0..config.attribute_count as usize {
            // SAFETY: the array has that many attributes.
            let id = unsafe { (*config.attributes.add(index)).id };
            if !matches!(id, IGNORE | PROGRAMMATIC_STREAM_SERIALIZATION) {
                return Status::NOT_SUPPORTED.because(format!("launch attribute {id} is not emulated"));
            }
        }
        let launch = Launch { grid: config.grid, block: config.block, shared_bytes: config.shared_bytes };
        // SAFETY: the caller passes the kernel's arguments.
        unsafe { driver.launch(function, launch, config.stream, Arguments { pointers, extra }) }
    })
}
