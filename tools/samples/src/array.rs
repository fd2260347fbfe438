//! A dense row-major tensor whose element type is known only at run time.

use coco::{Error, Result, Scalar, Type, evaluate};
use modelc_runtime::{DataType, Port, Quantisation, Tensor};

use crate::list;
use remote::from_runtime;

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub ty: Type,
    pub quantisation: Option<Quantisation>,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
    /// What the user should know of how it was made from its file.
    pub note: String,
}

pub fn element_type(port: &Port) -> Result<Type> {
    Type::from_code(port.dtype.code())
        .ok_or_else(|| Error::unsupported(format!("`{}` holds {}, which cannot be run here", port.name, port.dtype)))
}

/// The element that stands for a real value.
pub fn encode(ty: Type, quantisation: Option<Quantisation>, real: f64) -> Scalar {
    let (scale, zero) = steps(quantisation);
    Scalar::from_f64(ty, if ty.is_float() { real } else { (real / scale).round_ties_even() + zero })
}

pub fn steps(quantisation: Option<Quantisation>) -> (f64, f64) {
    quantisation.map_or((1.0, 0.0), |steps| (steps.scale.into(), steps.zero_point.into()))
}

pub fn to_coco(arrays: &[Array]) -> Vec<evaluate::Tensor> {
    arrays.iter().cloned().map(Array::into_coco).collect()
}

impl Array {
    pub fn new(ty: Type, shape: Vec<usize>, bytes: Vec<u8>) -> Self {
        Self { ty, quantisation: None, shape, bytes, note: String::new() }
    }

    /// An array for `port`, whose elements `element` gives by their row-major numbers.
    pub fn build(port: &Port, shape: Vec<usize>, mut element: impl FnMut(usize) -> Scalar) -> Result<Self> {
        let (ty, mut bytes) = (element_type(port)?, Vec::new());
        let size = shape.iter().try_fold(ty.bytes(), |size, &extent| size.checked_mul(extent));
        let Some(size) = size.filter(|&size| bytes.try_reserve_exact(size).is_ok()) else {
            return Err(Error::machine(format!("no memory for an input of shape {}", list(shape))));
        };
        bytes.resize(size, 0);
        bytes.chunks_exact_mut(ty.bytes()).enumerate().for_each(|(number, place)| element(number).write(place));
        Ok(Self { quantisation: port.quantisation, ..Self::new(ty, shape, bytes) })
    }

    pub fn from_tensor(tensor: &Tensor, port: &Port) -> Result<Self> {
        let (shape, bytes) = (tensor.shape().to_vec(), tensor.bytes().to_vec());
        Ok(Self { quantisation: port.quantisation, ..Self::new(element_type(port)?, shape, bytes) })
    }

    pub fn into_coco(self) -> evaluate::Tensor {
        let shape = self.shape.iter().map(|&extent| extent as i64).collect();
        evaluate::Tensor { ty: self.ty, shape, data: self.bytes.into() }
    }

    pub fn to_tensor(&self) -> Result<Tensor<'_>> {
        let dtype = DataType::from_code(self.ty.code()).ok_or_else(|| Error::bug("the runtime lacks a type"))?;
        Tensor::from_bytes(dtype, &self.shape, &self.bytes).map_err(from_runtime)
    }

    pub fn element(&self, number: usize) -> Scalar {
        Scalar::read(self.ty, &self.bytes[number * self.ty.bytes()..])
    }

    pub fn elements(&self) -> impl ExactSizeIterator<Item = Scalar> {
        self.bytes.chunks_exact(self.ty.bytes()).map(|bytes| Scalar::read(self.ty, bytes))
    }

    /// The values that the elements stand for.
    pub fn reals(&self) -> Vec<f64> {
        self.elements().map(|element| self.real(element)).collect()
    }

    /// The same as an array of `f32`.
    pub fn dequantised(&self) -> Self {
        let bytes = self.elements().flat_map(|element| (self.real(element) as f32).to_le_bytes()).collect();
        Self::new(Type::F32, self.shape.clone(), bytes)
    }

    pub fn real(&self, element: Scalar) -> f64 {
        let (scale, zero) = steps(self.quantisation);
        (element.to_f64() - zero) * scale
    }
}
