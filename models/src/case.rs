//! A model with inputs and the outputs that the reference gives for them, and the comparison with those.

use std::path::PathBuf;

use half::{bf16, f16};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub struct Case {
    /// Such as `onnx/conv_grouped`.
    pub name: String,
    pub model: PathBuf,
    /// The `--shape` settings to compile with.
    pub shapes: Vec<String>,
    /// More than one where dimensions are open.
    pub runs: Vec<Run>,
    /// The relative and the absolute error that each element may have, where the case's own source says.
    pub tolerance: Option<[f64; 2]>,
}

/// The tensors of one call of the first entry, in the order of its ports.
#[derive(Clone, Debug, Deserialize)]
pub struct Run {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// How far each element of a quantised output may be from the reference's.
    #[serde(default)]
    pub steps: u32,
}

impl Case {
    /// The same, with quantised outputs that may be one step away.
    pub fn within_a_step(&self) -> Case {
        Case { runs: self.runs.iter().map(|run| Run { steps: 1, ..run.clone() }).collect(), ..self.clone() }
    }
}

impl Run {
    /// As [`Tensor::compare`], for the output with this number.
    pub fn compare(
        &self,
        port: usize,
        dtype: i32,
        shape: &[usize],
        bytes: &[u8],
        tolerance: f64,
    ) -> Result<(), String> {
        let expected = &self.outputs[port];
        let alike = (dtype, shape, bytes.len()) == (expected.dtype, &expected.shape[..], expected.bytes.len());
        let (true, Some(got), Some(wanted)) = (alike, codes(dtype, bytes), codes(dtype, &expected.bytes)) else {
            return expected.compare(dtype, shape, bytes, tolerance);
        };
        let mut far = (0..got.len()).filter(|&place| got[place].abs_diff(wanted[place]) > self.steps);
        let Some(first) = far.next() else { return Ok(()) };
        Err(format!("element {first} is {}, expected {}, and {} more differ", got[first], wanted[first], far.count()))
    }
}

/// The elements of the types that quantised tensors have.
fn codes(dtype: i32, bytes: &[u8]) -> Option<Vec<i32>> {
    Some(match dtype {
        U8 => bytes.iter().map(|&byte| byte.into()).collect(),
        I8 => bytes.iter().map(|&byte| byte.cast_signed().into()).collect(),
        I16 => bytes.as_chunks().0.iter().map(|&word| i16::from_le_bytes(word).into()).collect(),
        _ => return None,
    })
}

#[derive(Clone, Debug, Deserialize)]
pub struct Tensor {
    /// The number that ONNX and `modelc.h` give the element type.
    pub dtype: i32,
    pub shape: Vec<usize>,
    /// Row-major and little-endian. The cases' index gives their count, and the file beside it holds them in order.
    #[serde(rename = "size", deserialize_with = "zeros")]
    pub bytes: Vec<u8>,
}

fn zeros<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    usize::deserialize(deserializer).map(|size| vec![0; size])
}

impl Tensor {
    /// The relative L2 error that an `f32` output of a generated case may have.
    pub const TOLERANCE: f64 = 1e-5;

    /// Checks a result against this expected tensor. Integers, infinities and NaNs must be equal, and other floats
    /// within a relative L2 error of `tolerance`, or of one rounding step for `f16`.
    pub fn compare(&self, dtype: i32, shape: &[usize], bytes: &[u8], tolerance: f64) -> Result<(), String> {
        if (dtype, shape, bytes.len()) != (self.dtype, &self.shape[..], self.bytes.len()) {
            return Err(format!("got type {dtype} {shape:?}, expected type {} {:?}", self.dtype, self.shape));
        }
        let (Some(expected), Some(got)) = (floats(dtype, &self.bytes), floats(dtype, bytes)) else {
            let place = bytes.iter().zip(&self.bytes).position(|(got, expected)| got != expected);
            return place.map_or(Ok(()), |place| Err(format!("the integers differ at byte {place}")));
        };
        let (mut error, mut size) = (0.0, 0.0);
        for (place, (got, expected)) in got.into_iter().zip(expected).enumerate() {
            if got.is_finite() && expected.is_finite() {
                error += (got - expected).powi(2);
                size += expected.powi(2);
            } else if got != expected && !(got.is_nan() && expected.is_nan()) {
                return Err(format!("element {place} is {got}, expected {expected}"));
            }
        }
        let tolerance = if dtype == F16 { tolerance.max(f16::EPSILON.to_f64()) } else { tolerance };
        if error.sqrt() <= tolerance * size.sqrt() {
            return Ok(());
        }
        Err(format!("the relative error is {:.2e}, past {tolerance:.2e}", (error / size).sqrt()))
    }
}

const F32: i32 = 1;
const U8: i32 = 2;
const I8: i32 = 3;
const I16: i32 = 5;
pub(crate) const F16: i32 = 10;
const F64: i32 = 11;
pub(crate) const BF16: i32 = 16;

pub(crate) fn floats(dtype: i32, bytes: &[u8]) -> Option<Vec<f64>> {
    Some(match dtype {
        F16 => bytes.as_chunks().0.iter().map(|&word| f16::from_le_bytes(word).to_f64()).collect(),
        BF16 => bytes.as_chunks().0.iter().map(|&word| bf16::from_le_bytes(word).to_f64()).collect(),
        F32 => bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word).into()).collect(),
        F64 => bytes.as_chunks().0.iter().map(|&word| f64::from_le_bytes(word)).collect(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(expected: [f32; 2], got: [f32; 2]) -> bool {
        let bytes = |values: [f32; 2]| values.map(f32::to_le_bytes).concat();
        Tensor { dtype: F32, shape: vec![2], bytes: bytes(expected) }.compare(F32, &[2], &bytes(got), 1e-5).is_ok()
    }

    #[test]
    fn only_rounding_is_forgiven() {
        assert!(agree([1.0, f32::NAN], [1.000001, f32::NAN]));
        assert!(!agree([1.0, 2.0], [1.0, 2.001]));
        assert!(!agree([1.0, 2.0], [1.0, f32::NAN]));
        assert!(!agree([1.0, f32::INFINITY], [1.0, f32::NEG_INFINITY]));
        assert!(!agree([0.0, 0.0], [0.0, 1e-9]));
    }
}
