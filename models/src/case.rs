//! A model with inputs and the outputs that the reference gives for them, and the comparison with those.

use std::path::PathBuf;

use coco::{Type, evaluate};
use compare::Tolerance;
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
    pub steps: u64,
}

impl Case {
    /// The same, with quantised outputs that may be one step away.
    pub fn within_a_step(&self) -> Case {
        Case { runs: self.runs.iter().map(|run| Run { steps: 1, ..run.clone() }).collect(), ..self.clone() }
    }
}

impl Run {
    /// Checks a result against the output with this number. `tolerance` is as for [`Tensor::tolerance`].
    pub fn compare(&self, port: usize, got: &evaluate::Tensor, tolerance: f64) -> Result<(), String> {
        let expected = &self.outputs[port];
        compare::check(got, &expected.to_coco(), expected.tolerance(tolerance, self.steps)).map(drop)
    }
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

    pub fn to_coco(&self) -> evaluate::Tensor {
        let shape = self.shape.iter().map(|&extent| extent as i64).collect();
        evaluate::Tensor { ty: self.ty(), shape, data: self.bytes.clone().into() }
    }

    fn ty(&self) -> Type {
        Type::from_code(self.dtype).expect("coco has every type that a case has")
    }

    /// Floats may have this relative L2 error, or one rounding step of `f16`. The types that quantised tensors have may
    /// be `steps` off, and any other must be equal.
    pub fn tolerance(&self, relative: f64, steps: u64) -> Tolerance {
        match self.ty() {
            Type::F16 => Tolerance::Norm { relative: relative.max(1.0 / 1024.0), absolute: 0.0 },
            ty if ty.is_float() => Tolerance::Norm { relative, absolute: 0.0 },
            Type::U8 | Type::I8 | Type::I16 => Tolerance::Steps(steps),
            _ => Tolerance::Steps(0),
        }
    }
}
