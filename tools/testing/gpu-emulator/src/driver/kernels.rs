//! Modules, their functions, and launches.

use std::ffi::{CStr, c_char};

use super::state::{Driver, Objects};
use super::status::{Outcome, Status};
use super::work::Work;
use super::{Handle, Out, in_context};
use crate::device::pack;
use crate::{Launch, Module};

// The values of `CUjit_option`, `CUfunction_attribute` and `CUlaunchAttributeID`.
const ERROR_LOG_BUFFER: u32 = 5;
const ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;

impl Objects {
    pub fn function(&mut self, function: Handle, device: usize) -> Outcome<(&mut Module, usize)> {
        let (module, index) = *self.functions.get(function, device)?;
        Ok((self.modules.get(module, device)?, index))
    }
}

/// Writes as much of `text` as fits the error log, with a terminator. The log's size becomes the bytes written.
///
/// # Safety
/// The values are what their options call for.
unsafe fn write_log(options: &[u32], values: &mut [*mut u8], text: &str) {
    let find = |wanted| options.iter().position(|&option| option == wanted);
    if let (Some(buffer), Some(size)) = (find(ERROR_LOG_BUFFER), find(ERROR_LOG_BUFFER_SIZE_BYTES)) {
        // The size is an `unsigned` in the place of a pointer.
        let capacity = if values[buffer].is_null() { 0 } else { values[size].addr() as u32 as usize };
        let log: Vec<u8> = text.bytes().take(capacity.saturating_sub(1)).chain([0]).take(capacity).collect();
        // SAFETY: the caller's buffer has the size given.
        unsafe { values[buffer].copy_from(log.as_ptr(), log.len()) };
        values[size] = std::ptr::without_provenance_mut(log.len());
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
                write_log(options, values, &errors);
            }
        }
        module.set(driver.create(|objects| &mut objects.modules, loaded?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Status {
    in_context("cuModuleUnload", |driver| {
        driver.objects.modules.remove(module)?;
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
            _ => Status::INVALID_VALUE.because(format!("attribute {attribute} cannot be {value}")),
        }
    })
}

impl Driver {
    /// # Safety
    /// `pointers` is null, or has a pointer to a value for each of the kernel's parameters.
    unsafe fn launch(
        &mut self,
        function: Handle,
        config: &LaunchConfig,
        pointers: *const *const u8,
        extra: *const *const u8,
    ) -> Outcome {
        let &LaunchConfig { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes, stream, .. } = config else {
            return Status::NOT_SUPPORTED.because("only launches along the x axis are emulated");
        };
        if pointers.is_null() || !extra.is_null() {
            return Status::NOT_SUPPORTED.because("only arguments in `kernelParams` are emulated");
        }
        let (module, index) = self.objects.function(function, self.device.ordinal)?;
        let places = &module.kernels[index].program.parameters;
        // SAFETY: the caller's promise; a kernel names no host memory.
        unsafe {
            let pointers = std::slice::from_raw_parts(pointers, places.len());
            if pointers.iter().any(|pointer| pointer.is_null()) {
                return Status::INVALID_VALUE.because("a pointer to an argument is null");
            }
            let values = pointers.iter().zip(places).map(|(&at, place)| std::slice::from_raw_parts(at, place.len()));
            let (launch, parameters) = (Launch { blocks, threads, shared_bytes }, pack(places, values));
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
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    let config = LaunchConfig { grid, block, shared_bytes, stream, attributes: std::ptr::null(), attribute_count: 0 };
    // SAFETY: the caller passes the kernel's arguments.
    in_context("cuLaunchKernel", |driver| unsafe { driver.launch(function, &config, pointers, extra) })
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
            if id != PROGRAMMATIC_STREAM_SERIALIZATION {
                return Status::NOT_SUPPORTED.because(format!("launch attribute {id} is not emulated"));
            }
        }
        // SAFETY: the caller passes the kernel's arguments.
        unsafe { driver.launch(function, config, pointers, extra) }
    })
}
