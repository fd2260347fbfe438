//! Borrows the memory of NumPy arrays, and makes new ones.

use std::ffi::c_int;
use std::ptr;

use modelc_runtime::abi;
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NPY_ORDER, NpyTypes, PY_ARRAY_API};
use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::port::Port;

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// A dense, aligned tensor of its port's type, which stays where it is while this lives.
pub struct Borrowed<'py> {
    pub owner: Bound<'py, PyAny>,
    pub data: *const u8,
    /// A copy, since another thread may reshape the owner during the run.
    pub dims: Vec<i64>,
    pub memory: i32,
}

impl<'py> Borrowed<'py> {
    /// An input that is scattered or misaligned is copied. Such an output is refused.
    pub fn from_array(array: &Array<'py>, port: &Port) -> PyResult<Self> {
        let py = array.py();
        if !array.dtype().is_equiv_to(port.dtype.bind(py)) {
            return Err(port.type_error(py, array.dtype()));
        }
        if port.is_output && fields(array).flags & NPY_ARRAY_WRITEABLE == 0 {
            return Err(port.error("is read-only"));
        }
        if array.is_c_contiguous() && array.is_aligned() {
            return Ok(Self::from_dense(array.clone()));
        }
        if port.is_output {
            return Err(port.error("must be contiguous, row-major and aligned to be written in place"));
        }
        // SAFETY: the argument is an array, and the result is a new reference to one, or null.
        let copy = unsafe { adopt(py, PY_ARRAY_API.PyArray_NewCopy(py, array.as_array_ptr(), NPY_ORDER::NPY_CORDER)) };
        copy.map(Self::from_dense)
    }

    pub fn from_dense(array: Array<'py>) -> Self {
        let (data, dims) = (fields(&array).data.cast(), array.shape().iter().map(|&extent| extent as i64).collect());
        Self { owner: array.into_any(), data, dims, memory: abi::HOST }
    }

    pub fn to_abi(&self, port: &Port) -> abi::Tensor {
        let (dtype, rank) = (port.declared.dtype, self.dims.len() as i32);
        let bytes = self.dims.iter().fold(dtype.bytes(), |bytes, &extent| bytes.saturating_mul(extent as usize));
        abi::Tensor { data: self.data, bytes, dims: self.dims.as_ptr(), rank, dtype: dtype.code(), memory: self.memory }
    }
}

fn fields<'a>(array: &'a Array<'_>) -> &'a npyffi::PyArrayObject_fields {
    // SAFETY: the array is alive, and the GIL is held.
    unsafe { &(*array.as_array_ptr()).fields }
}

/// # Safety
/// `array` is a new reference to an array, or null with an exception set.
unsafe fn adopt(py: Python<'_>, array: *mut pyo3::ffi::PyObject) -> PyResult<Array<'_>> {
    // SAFETY: the caller's promise.
    unsafe { Bound::from_owned_ptr_or_err(py, array).map(|array| array.cast_into_unchecked()) }
}

/// An array of the port's type. Without `strides`, which are in bytes, it is dense. With null `data` it has its own.
///
/// # Safety
/// `strides` has one item for each of `dims`, and any `data` has those elements for as long as the array lives.
pub unsafe fn view<'py>(
    py: Python<'py>,
    port: &Port,
    dims: &[i64],
    strides: Option<&[i64]>,
    data: *const u8,
) -> PyResult<Array<'py>> {
    const { assert!(size_of::<npyffi::npy_intp>() == size_of::<i64>()) };
    let flags = if data.is_null() { 0 } else { NPY_ARRAY_WRITEABLE };
    // SAFETY: the caller's promise. NumPy takes over the reference to the type, and only reads the two lists.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            port.dtype.bind(py).clone().into_dtype_ptr(),
            dims.len() as c_int,
            dims.as_ptr().cast_mut().cast(),
            strides.map_or(ptr::null_mut(), |strides| strides.as_ptr().cast_mut().cast()),
            data.cast_mut().cast(),
            flags,
            ptr::null_mut(),
        );
        adopt(py, array)
    }
}

pub fn empty<'py>(py: Python<'py>, port: &Port, dims: &[i64]) -> PyResult<Array<'py>> {
    // SAFETY: NumPy allocates the elements.
    unsafe { view(py, port, dims, None, ptr::null()) }
}

/// The array of rank 0 for a NumPy scalar, such as `numpy.float32(1)`.
pub fn from_scalar<'py>(value: &Bound<'py, PyAny>) -> PyResult<Option<Array<'py>>> {
    let py = value.py();
    // SAFETY: the value is alive, and NumPy makes an array of any of its scalars.
    unsafe {
        let scalars = npyffi::get_type_object(py, NpyTypes::PyGenericArrType_Type);
        let is_scalar = pyo3::ffi::PyObject_TypeCheck(value.as_ptr(), scalars) != 0;
        is_scalar.then(|| adopt(py, PY_ARRAY_API.PyArray_FromScalar(py, value.as_ptr(), ptr::null_mut()))).transpose()
    }
}

/// A copy of an output that lies in the session's own memory. Making it needs no GIL, so it is done under the session's
/// lock, before another call can overwrite that memory.
pub struct OutputCopy {
    /// Words, so that every type is aligned.
    words: Vec<u64>,
}

impl OutputCopy {
    /// Gives `None` if there is no memory for it.
    ///
    /// # Safety
    /// `lent` is in host memory, and its session has had no call since.
    pub unsafe fn new(lent: &abi::Tensor) -> Option<Self> {
        let (mut words, count) = (Vec::<u64>::new(), lent.bytes / size_of::<u64>() + 1);
        words.try_reserve_exact(count).ok()?;
        // SAFETY: the caller's promise. The copy fills every word but the last, which is written first.
        unsafe {
            words.as_mut_ptr().add(count - 1).write(0);
            ptr::copy_nonoverlapping(lent.data, words.as_mut_ptr().cast(), lent.bytes);
            words.set_len(count);
        }
        Some(Self { words })
    }

    /// # Safety
    /// The port and `dims` are those of the lent output.
    pub unsafe fn into_array<'py>(self, py: Python<'py>, port: &Port, dims: &[i64]) -> PyResult<Array<'py>> {
        let base = PyArray1::from_vec(py, self.words);
        // SAFETY: `base` has the elements, and the array takes over the reference to it.
        unsafe {
            let array = view(py, port, dims, None, base.data().cast())?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), base.into_ptr()) {
                0 => Ok(array),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }
}
