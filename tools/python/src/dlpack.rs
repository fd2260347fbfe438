//! Borrows the memory of any object that speaks DLPack. Its capsule is kept unconsumed, so dropping it ends the loan.

use modelc_runtime::{DataType, abi};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use crate::array::{self, Borrowed};
use crate::port::Port;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED: i32 = 3;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;
const MAJOR_VERSION: u32 = 1;
/// CUDA's legacy default stream. A session's stream waits for it, so the producer must order its pending work before it.
const DEFAULT_STREAM: u32 = 1;

/// `DLTensor`, with which a `DLManagedTensor` starts.
#[repr(C)]
struct Tensor {
    data: *const u8,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    dims: *const i64,
    /// In elements. Null means dense.
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: [usize; 2],
    flags: u64,
    tensor: Tensor,
}

pub fn borrow<'py>(value: &Bound<'py, PyAny>, port: &Port) -> PyResult<Borrowed<'py>> {
    let py = value.py();
    let memory = match value.call_method0(intern!(py, "__dlpack_device__"))?.extract::<(i32, i32)>()?.0 {
        CPU | PINNED => abi::HOST,
        CUDA => abi::CUDA,
        other => return Err(port.error(format!("is on DLPack device type {other}, not in host or CUDA memory"))),
    };
    let capsule = export(value, memory)?;
    let (tensor, flags) = open(&capsule, port)?;
    if !tensor.has_type(port.declared.dtype) {
        return Err(port.type_error(py, tensor.type_name()));
    }
    if port.is_output && flags & (READ_ONLY | IS_COPIED) != 0 {
        return Err(port.error("is read-only"));
    }
    let (rank, element) = (tensor.rank.max(0) as usize, port.declared.dtype.bytes());
    // SAFETY: DLPack gives each list `rank` items.
    let (dims, strides) = unsafe {
        (abi::array(tensor.dims, rank), (!tensor.strides.is_null()).then(|| abi::array(tensor.strides, rank)))
    };
    if tensor.data.is_null() && !dims.contains(&0) {
        return Err(port.error("has no memory"));
    }
    let data = tensor.data.wrapping_add(tensor.byte_offset as usize);
    if dims.contains(&0) || strides.is_none_or(|strides| is_dense(dims, strides)) && data.addr() % element == 0 {
        return Ok(Borrowed { data, dims: dims.to_vec(), memory, owner: capsule.into_any() });
    }
    if memory == abi::CUDA {
        return Err(port.error("must be contiguous, row-major and aligned in CUDA memory"));
    }
    let strides = strides.map(|strides| strides.iter().map(|n| n.wrapping_mul(element as i64)).collect::<Vec<_>>());
    // SAFETY: the capsule outlives this view, which is scattered or misaligned, and so is either copied or refused.
    let scattered = unsafe { array::view(py, port, dims, strides.as_deref(), data) }?;
    Borrowed::from_array(&scattered, port)
}

fn export<'py>(value: &Bound<'py, PyAny>, memory: i32) -> PyResult<Bound<'py, PyCapsule>> {
    let py = value.py();
    let (method, version) = (intern!(py, "__dlpack__"), intern!(py, "max_version"));
    let arguments = PyDict::new(py);
    if memory == abi::CUDA {
        arguments.set_item(intern!(py, "stream"), DEFAULT_STREAM)?;
    }
    arguments.set_item(version, (MAJOR_VERSION, 0))?;
    let capsule = match value.call_method(method, (), Some(&arguments)) {
        // This is how the protocol tells a producer from before DLPack 1.0.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            arguments.del_item(version)?;
            value.call_method(method, (), Some(&arguments))
        }
        result => result,
    };
    Ok(capsule?.cast_into()?)
}

/// The tensor and its flags.
fn open<'a>(capsule: &'a Bound<'_, PyCapsule>, port: &Port) -> PyResult<(&'a Tensor, u64)> {
    if capsule.is_valid_checked(Some(c"dltensor")) {
        // SAFETY: the name tells what the capsule holds, which lives as long as it does.
        return Ok((unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast().as_ref() }, 0));
    }
    let pointer = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
    // SAFETY: as above. Every version starts with its number, and the rest is read only if that is known.
    unsafe {
        match pointer.cast::<u32>().read() {
            MAJOR_VERSION => {
                let versioned = pointer.cast::<Versioned>().as_ref();
                Ok((&versioned.tensor, versioned.flags))
            }
            other => Err(port.error(format!("has DLPack version {other}, not {MAJOR_VERSION}"))),
        }
    }
}

/// The stride of an axis with one element means nothing.
fn is_dense(dims: &[i64], strides: &[i64]) -> bool {
    let mut axes = dims.iter().zip(strides).rev().filter(|(extent, _)| **extent != 1);
    axes.try_fold(1, |dense, (extent, &stride)| (stride == dense).then(|| extent.wrapping_mul(dense))).is_some()
}

impl Tensor {
    fn has_type(&self, dtype: DataType) -> bool {
        use DataType::*;
        let is_of_kind = matches!(
            (self.code, dtype),
            (0, I8 | I16 | I32 | I64) | (1, U8 | U16 | U32 | U64) | (2, F16 | F32 | F64) | (4, Bf16) | (6, Bool)
        );
        is_of_kind && usize::from(self.bits) == 8 * dtype.bytes() && self.lanes == 1
    }

    fn type_name(&self) -> String {
        match (self.code, self.bits, self.lanes) {
            (0, bits, 1) => format!("int{bits}"),
            (1, bits, 1) => format!("uint{bits}"),
            (2, bits, 1) => format!("float{bits}"),
            (4, bits, 1) => format!("bfloat{bits}"),
            (5, bits, 1) => format!("complex{bits}"),
            (6, 8, 1) => "bool".into(),
            (code, bits, lanes) => format!("(DLPack code {code}, {bits} bits, {lanes} lanes)"),
        }
    }
}
