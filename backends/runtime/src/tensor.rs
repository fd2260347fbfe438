//! Dense row-major tensors of any element type, as runs take and give them.

use std::fmt;

use ndarray::{ArrayBase, ArrayView, ArrayViewD, Data, Dimension};

use crate::{DataType, Element, Error, Result, abi};

/// An input or output of a run.
///
/// It borrows its elements where they are dense, row-major and aligned, and holds a copy otherwise.
///
/// ```
/// use modelc_runtime::{DataType, Tensor, ndarray::array};
///
/// let matrix = array![[1_u8, 2], [3, 4]];
/// assert_eq!(Tensor::from(matrix.t()).bytes(), [1, 3, 2, 4]);
///
/// let bytes = 1.5_f32.to_ne_bytes();
/// assert_eq!(Tensor::from_bytes(DataType::F32, &[1], &bytes)?.view::<f32>()?[0], 1.5);
/// # Ok::<(), modelc_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor<'a> {
    dtype: DataType,
    shape: Vec<usize>,
    storage: Storage<'a>,
}

#[derive(Clone)]
enum Storage<'a> {
    Borrowed(&'a [u8]),
    /// Words, so that every element type is aligned.
    Owned {
        words: Vec<u64>,
        bytes: usize,
    },
}

impl Storage<'_> {
    fn copy_of(bytes: &[u8]) -> Storage<'static> {
        let mut words = vec![0; bytes.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Storage::Owned { words, bytes: bytes.len() }
    }
}

impl<'a> Tensor<'a> {
    /// Sees `bytes` as the row-major elements of `shape`, which they must fill exactly. A `bool` is 0 or 1.
    pub fn from_bytes(dtype: DataType, shape: &[usize], bytes: &'a [u8]) -> Result<Self> {
        let needed = shape.iter().try_fold(dtype.bytes(), |product, &extent| product.checked_mul(extent));
        if needed != Some(bytes.len()) {
            return Err(Error::bad_argument(format!(
                "{} bytes are not a {dtype} tensor of shape {shape:?}",
                bytes.len()
            )));
        }
        if dtype == DataType::Bool && bytes.iter().any(|&byte| byte > 1) {
            return Err(Error::bad_argument("a bool is neither 0 nor 1".into()));
        }
        let aligned = bytes.as_ptr().addr().is_multiple_of(dtype.bytes());
        let storage = if aligned { Storage::Borrowed(bytes) } else { Storage::copy_of(bytes) };
        Ok(Self { dtype, shape: shape.to_vec(), storage })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DataType {
        self.dtype
    }

    /// The extents, from the outermost axis to the innermost.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, row-major.
    pub fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Borrowed(bytes) => bytes,
            Storage::Owned { words, bytes } => &bytemuck::cast_slice(words)[..*bytes],
        }
    }

    /// The elements as an array, without a copy. It fails unless `T` is their type.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        self.view_of(self.bytes())
    }

    /// As [`Tensor::view`], for as long as the elements are borrowed. `None` if the tensor holds them.
    pub(crate) fn lasting_view<T: Element>(&self) -> Option<Result<ArrayViewD<'a, T>>> {
        if let Storage::Borrowed(bytes) = self.storage { Some(self.view_of(bytes)) } else { None }
    }

    fn view_of<'b, T: Element>(&self, bytes: &'b [u8]) -> Result<ArrayViewD<'b, T>> {
        let refusal = |reason: &dyn fmt::Display| {
            Error::bad_argument(format!("cannot view a tensor of {} as {}: {reason}", self.dtype, T::DATA_TYPE))
        };
        if T::DATA_TYPE != self.dtype {
            return Err(refusal(&"the types differ"));
        }
        let elements = match bytes {
            [] => &[],
            bytes => bytemuck::checked::try_cast_slice(bytes).map_err(|error| refusal(&error))?,
        };
        ArrayView::from_shape(self.shape(), elements).map_err(|error| refusal(&error))
    }

    /// A tensor that borrows nothing, such as an output to keep past the session's next call.
    pub fn into_owned(self) -> Tensor<'static> {
        let storage = match self.storage {
            Storage::Borrowed(bytes) => Storage::copy_of(bytes),
            Storage::Owned { words, bytes } => Storage::Owned { words, bytes },
        };
        Tensor { dtype: self.dtype, shape: self.shape, storage }
    }

    pub(crate) fn to_abi(&self) -> abi::Tensor {
        // An extent past `i64::MAX` arrives as a negative one, which the library refuses.
        let dims: &[i64] = bytemuck::cast_slice(&self.shape);
        abi::Tensor {
            data: self.bytes().as_ptr(),
            bytes: self.bytes().len(),
            dims: dims.as_ptr(),
            rank: dims.len().try_into().unwrap_or(i32::MAX),
            dtype: self.dtype.code(),
            memory: abi::HOST,
        }
    }

    /// # Safety
    /// `raw` is a lent output of a run that succeeded, and its session makes no call during `'a`.
    pub(crate) unsafe fn from_abi(raw: &abi::Tensor, dtype: DataType) -> Self {
        // SAFETY: the run has set both arrays and their lengths.
        let (dims, bytes) = unsafe { (abi::array(raw.dims, raw.rank as usize), abi::array(raw.data, raw.bytes)) };
        Self { dtype, shape: dims.iter().map(|&extent| extent as usize).collect(), storage: Storage::Borrowed(bytes) }
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Tensor<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        let storage = match view.to_slice() {
            Some(elements) => Storage::Borrowed(bytemuck::cast_slice(elements)),
            None => Storage::copy_of(bytemuck::cast_slice(&view.iter().copied().collect::<Vec<T>>())),
        };
        Self { dtype: T::DATA_TYPE, shape: view.shape().to_vec(), storage }
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for Tensor<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensor").field("dtype", &self.dtype).field("shape", &self.shape).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_dense_array_is_borrowed_and_any_other_is_copied_in_order() {
        let matrix = array![[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
        assert_eq!(Tensor::from(&matrix).bytes().as_ptr(), matrix.as_ptr().cast());
        let transposed = Tensor::from(matrix.t()).into_owned();
        assert_eq!(transposed.view::<f32>().unwrap().as_slice().unwrap(), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
        assert_eq!(transposed.shape(), [3, 2]);
        assert_eq!(transposed.view::<i32>().unwrap_err().kind(), ErrorKind::BadArgument);
    }

    #[test]
    fn bytes_may_be_misaligned_but_must_fit_their_shape_and_type() {
        let words = [u64::from_le_bytes([0, 1, 2, 3, 4, 0, 0, 0])];
        let bytes = &bytemuck::cast_slice(&words)[1..5];
        assert_eq!(Tensor::from_bytes(DataType::U16, &[2], bytes).unwrap().view::<u16>().unwrap()[1], 0x0403);
        assert!(Tensor::from_bytes(DataType::U16, &[3], bytes).is_err());
        assert!(Tensor::from_bytes(DataType::U16, &[usize::MAX, 2], bytes).is_err());
        assert!(Tensor::from_bytes(DataType::Bool, &[4], bytes).is_err());
        assert_eq!(Tensor::from_bytes(DataType::F64, &[0, 3], &[]).unwrap().view::<f64>().unwrap().shape(), [0, 3]);
    }
}
