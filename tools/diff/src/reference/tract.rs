//! tract as a reference. It shares nothing with the compiler.

use std::path::Path;
use std::sync::Arc;

use coco::{Error, Result, Type, evaluate};
use tract_onnx::prelude::*;

use super::{Engine, Results};

const TYPES: [(Type, DatumType); 12] = [
    (Type::Bool, DatumType::Bool),
    (Type::I8, DatumType::I8),
    (Type::I16, DatumType::I16),
    (Type::I32, DatumType::I32),
    (Type::I64, DatumType::I64),
    (Type::U8, DatumType::U8),
    (Type::U16, DatumType::U16),
    (Type::U32, DatumType::U32),
    (Type::U64, DatumType::U64),
    (Type::F16, DatumType::F16),
    (Type::F32, DatumType::F32),
    (Type::F64, DatumType::F64),
];

pub struct Tract {
    /// Its outputs are followed by the inner tensors.
    model: InferenceModel,
    inner: Vec<String>,
    /// The inputs' shapes in the last run, and the plan for them.
    planned: Option<(Vec<Vec<i64>>, Arc<TypedRunnableModel>)>,
}

impl Tract {
    pub fn open(path: &Path, wanted: &[Vec<String>]) -> Result<Self> {
        // Stored shapes may be stale.
        let reader = tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_value_info(true);
        let mut model = reader.model_for_path(path).map_err(failure)?;
        let found = wanted.iter().flatten().filter_map(|name| Some((name.clone(), model.find_outlet_label(name)?)));
        let (inner, outlets): (Vec<_>, Vec<_>) = found.unzip();
        model.outputs.extend(outlets);
        Ok(Self { model, inner, planned: None })
    }

    fn answer(&mut self, inputs: &[evaluate::Tensor]) -> TractResult<Results> {
        let shapes: Vec<Vec<i64>> = inputs.iter().map(|input| input.shape.clone()).collect();
        let inputs = inputs.iter().map(to_tract).collect::<TractResult<Vec<_>>>()?;
        let plan = match self.planned.take().filter(|(planned, _)| *planned == shapes) {
            Some((_, plan)) => plan,
            None => {
                let mut model = self.model.clone();
                for (number, input) in inputs.iter().enumerate() {
                    model.set_input_fact(number, InferenceFact::dt_shape(input.datum_type(), input.shape()))?;
                }
                model.into_optimized()?.into_runnable()?
            }
        };
        let results = plan.run(inputs.into_iter().map(TValue::from).collect())?;
        self.planned = Some((shapes, plan));
        let (outputs, inner) = results.split_at(results.len() - self.inner.len());
        let named =
            self.inner.iter().zip(inner).filter_map(|(name, tensor)| Some((name.clone(), from_tract(tensor).ok()?)));
        let outputs = outputs.iter().map(|tensor| from_tract(tensor)).collect::<TractResult<_>>()?;
        Ok(Results { outputs, tensors: named.collect() })
    }
}

impl Engine for Tract {
    fn run(&mut self, _: usize, inputs: &[evaluate::Tensor]) -> Result<Results> {
        self.answer(inputs).map_err(failure)
    }
}

fn failure(error: TractError) -> Error {
    Error::machine(format!("{error:#}"))
}

fn to_tract(tensor: &evaluate::Tensor) -> TractResult<Tensor> {
    let found = TYPES.into_iter().find(|(ty, _)| *ty == tensor.ty);
    let (_, ty) = found.ok_or_else(|| TractError::msg(format!("it has no {}", tensor.ty)))?;
    let shape: Vec<usize> = tensor.shape.iter().map(|&extent| extent as usize).collect();
    // SAFETY: the bytes are the elements of this shape and of a plain type, and the library has accepted their bools.
    unsafe { Tensor::from_raw_dt(ty, &shape, &tensor.data) }
}

fn from_tract(tensor: &Tensor) -> TractResult<evaluate::Tensor> {
    // tract keeps the results of shape arithmetic in a type of its own.
    let plain = if tensor.datum_type() == DatumType::TDim { DatumType::I64 } else { tensor.datum_type().unquantized() };
    let found = TYPES.into_iter().find(|(_, ty)| *ty == plain);
    let (ty, _) = found.ok_or_else(|| TractError::msg(format!("it gave a tensor of {plain:?}")))?;
    let tensor = tensor.cast_to_dt(if tensor.datum_type().is_quantized() { tensor.datum_type() } else { plain })?;
    let shape = tensor.shape().iter().map(|&extent| extent as i64).collect();
    Ok(evaluate::Tensor { ty, shape, data: tensor.as_bytes().to_vec().into() })
}
