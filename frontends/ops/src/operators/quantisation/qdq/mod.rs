//! Quantised models in QDQ form, where float operators stand between a dequantise and a quantise.
//!
//! Each function here gives an ordinary float tensor, and records its [`Provenance`]: how it follows from integers. An
//! operator that can use that reads the integers instead, and the passes remove the floats that nothing reads.

pub mod packed;
pub mod packed_products;
mod quantise;
mod rows;
mod softmax;
mod sum;

use coco::{Error, Quantisation, Result, Scalar, Type};
pub use quantise::quantise;
pub use rows::gather;
pub use softmax::softmax;
pub use sum::{Factors, ScaleAxis, approximate, average, clamped, combined, contract, scale_sums};

use crate::elementwise::common_type;
use crate::graph::quantisation::{Granularity, Provenance};
pub use crate::graph::quantisation::{QParams, QTensor};
use crate::graph::{Graph, Tensor};

impl QParams {
    /// Refuses lists that do not fit `x`, and scales that are known to be unusable. A pruned channel's scale may be
    /// zero. A block's may be negative too, since ONNX Runtime's quantiser gives its largest weight the lowest code.
    fn check(&self, graph: &mut Graph, x: &Tensor) -> Result<()> {
        for list in [&self.scale].into_iter().chain(&self.zero) {
            self.granularity.load(graph, list, x)?;
        }
        let blocked = matches!(self.granularity, Granularity::Blocks { .. });
        let scales = graph.numbers(&self.scale, "the scale").unwrap_or_default();
        match scales.iter().map(|scale| scale.to_f64()).find(|scale| !scale.is_finite() || *scale < 0.0 && !blocked) {
            Some(scale) => Err(Error::invalid(format!("its scale {scale} is negative or not finite"))),
            None => Ok(()),
        }
    }

    /// The scale and the zero point, if there is one of each and they are known.
    pub fn uniform(&self, graph: &Graph) -> Option<(f64, i64)> {
        let only = |tensor: &Tensor| tensor.elements().is(1).then(|| graph.element(tensor.object, 0)?.number())?;
        let zero = self.zero.as_ref().map_or(Some(0), |zero| only(zero).map(|zero| zero.to_int() as i64));
        Some((only(&self.scale)?.to_f64(), zero?))
    }

    /// The axis of `x` along which the parameters differ, unless they differ by blocks or along several.
    pub fn axis(&self, x: &Tensor) -> Option<Option<usize>> {
        let mut lists = [&self.scale].into_iter().chain(&self.zero).filter(|each| !each.elements().is(1)).peekable();
        match self.granularity {
            _ if lists.peek().is_none() => Some(None),
            Granularity::Axis(axis) if lists.all(|list| list.rank() == 1) => x.axis(axis).ok().map(Some),
            _ => None,
        }
    }

    /// Records the parameters on the integers, if they are known, for the ports and for comparing layers.
    fn describe(&self, graph: &mut Graph, x: &Tensor) -> Option<()> {
        let axis = self.axis(x)?.unwrap_or(0);
        let scales: Vec<f32> = graph.numbers(&self.scale, "").ok()?.iter().map(|scale| scale.to_f64() as f32).collect();
        let zeros = self.zero.as_ref().map_or(Ok(vec![0]), |zero| graph.integers(zero, "")).ok()?;
        let zero_points = if let [zero] = zeros[..] { vec![zero; scales.len()] } else { zeros };
        (zero_points.len() == scales.len() && scales.iter().any(|scale| *scale != 0.0))
            .then(|| graph.set_quantisation(x, Quantisation { scales, zero_points, axis }))
    }
}

/// The zero point, unless it is known to change nothing.
pub fn nonzero_point<'a>(graph: &Graph, zero: Option<&'a Tensor>) -> Option<&'a Tensor> {
    zero.filter(|zero| !graph.numbers(zero, "").is_ok_and(|zeros| zeros.iter().all(|zero| zero.bits() == 0)))
}

impl QTensor {
    /// Checks that the parameters are valid and fit the integers.
    pub fn new(graph: &mut Graph, integers: Tensor, params: QParams) -> Result<QTensor> {
        common_type([&integers].into_iter().chain(&params.zero))?;
        params.check(graph, &integers)?;
        params.describe(graph, &integers);
        Ok(QTensor { integers, params })
    }

    /// The floats of this type that the integers stand for.
    pub fn dequantise(self, graph: &mut Graph, ty: Type) -> Result<Tensor> {
        let result = self.params.dequantise(graph, &self.integers, ty)?;
        self.params.describe(graph, &self.integers);
        graph.provenance.insert(result.object, Provenance::Dequantised(self));
        Ok(result)
    }

    /// The integers less their zero points, as `I32`.
    pub fn centre(&self, graph: &mut Graph) -> Result<Tensor> {
        self.params.granularity.centre(graph, &self.integers, self.params.zero.as_ref())
    }
}

/// Whether the floats are known to be made from integers.
pub fn is_from_integers(graph: &Graph, x: &Tensor) -> bool {
    graph.provenance.contains_key(&x.object)
}

/// The integers that were dequantised to give `x`.
pub fn integers_of(graph: &Graph, x: &Tensor) -> Option<QTensor> {
    if let Provenance::Dequantised(stored) = graph.provenance.get(&x.object)? { Some(stored.clone()) } else { None }
}

/// As [`integers_of`], where there is one known scale and zero point. Moving or comparing such floats needs only the
/// integers.
pub fn uniform(graph: &Graph, x: &Tensor) -> Option<QTensor> {
    integers_of(graph, x).filter(|stored| stored.params.uniform(graph).is_some_and(|(scale, _)| scale > 0.0))
}

/// Records that `result` is the concatenation of the parts, each of which is then quantised on its own.
pub fn joined(graph: &mut Graph, result: &Tensor, parts: Vec<Tensor>, axis: i64) {
    // Parts of parts would be quantised once for each way to reach them.
    if !parts.iter().any(|part| matches!(graph.provenance.get(&part.object), Some(Provenance::Concat { .. }))) {
        graph.provenance.entry(result.object).or_insert(Provenance::Concat { parts, axis });
    }
}

/// Records that `result` is a function of each element of `x`. If `x` has 8 bits, the result is then quantised by a
/// table.
pub fn tabulate(
    graph: &mut Graph,
    result: &Tensor,
    x: &Tensor,
    function: impl FnOnce(&mut Graph, Tensor) -> Result<Tensor>,
) -> Result<()> {
    let (integers, arguments) = match (uniform(graph, x), graph.provenance.get(&x.object)) {
        (Some(QTensor { integers, params }), _) if integers.ty.bits() == 8 => {
            let all = graph.list(integers.ty, &[256], (0..256).map(|bits| Scalar::from_bits(integers.ty, bits)))?;
            (integers, params.dequantise(graph, &all, x.ty)?)
        }
        (_, Some(Provenance::Table { integers, values })) => (integers.clone(), values.clone()),
        _ => return Ok(()),
    };
    let values = function(graph, arguments)?;
    graph.provenance.insert(result.object, Provenance::Table { integers, values });
    Ok(())
}
