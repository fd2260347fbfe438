//! The weights of a recurrent layer on floats. A hybrid layer's are integers, and it quantises its inputs at run time.

use coco::{Result, Type};
use ops::integer::convert;
use ops::integer::hybrid::Rows;
use ops::integer::recurrent::height;
use ops::{Graph, Tensor, elementwise, recurrent, slicing};

use crate::node::Node;

pub struct Matrix {
    pub weights: Tensor,
    /// One for each row of integer weights.
    scales: Option<Vec<f32>>,
    /// Whether what they multiply is quantised with a zero point.
    asymmetric: bool,
}

impl Matrix {
    /// The inputs with these numbers, one below the other.
    pub fn stack(graph: &mut Graph, node: &Node, numbers: &[usize], asymmetric: bool) -> Result<Matrix> {
        let parts = numbers.iter().map(|&n| node.input(n)).collect::<Result<Vec<_>>>()?;
        let weights = slicing::concat(graph, &parts, 0)?;
        if weights.ty.is_float() {
            return Ok(Matrix { weights, scales: None, asymmetric });
        }
        let mut scales = Vec::new();
        for (&n, part) in numbers.iter().zip(parts) {
            scales.extend(node.operand(n)?.scales_along(0)?.scales.iter().cycle().take(height(part)?));
        }
        Ok(Matrix { weights: signed(graph, &weights)?, scales: Some(scales), asymmetric })
    }

    pub fn is_float(&self) -> bool {
        self.scales.is_none()
    }

    /// Each row of `x` times the weights, plus the addend.
    pub fn apply(&self, graph: &mut Graph, x: &Tensor, addend: Option<&Tensor>) -> Result<Tensor> {
        let Some(scales) = &self.scales else { return recurrent::project(graph, x, &self.weights, addend) };
        let rows = Rows::quantise(graph, x, &[x.axis(-1)?], self.asymmetric)?;
        let weights = convert::centre(graph, &self.weights, 0, Type::I32)?;
        let sums = recurrent::project(graph, &rows.steps, &weights, None)?;
        rows.dequantise(graph, &sums, scales, addend)
    }
}

/// An input with weights that each multiply one element, as floats.
pub fn real_weights(graph: &mut Graph, node: &Node, n: usize) -> Result<Tensor> {
    match node.input(n)? {
        weights if weights.ty.is_float() => Ok(weights.clone()),
        weights => {
            let weights = signed(graph, weights)?;
            let steps = elementwise::cast(graph, &weights, Type::F32)?;
            elementwise::affine(graph, &steps, node.operand(n)?.constant_grid()?.scale, 0.0)
        }
    }
}

/// The weights of an operator on floats. Old files mark them as unsigned, but they are signed all the same.
pub fn signed(graph: &mut Graph, weights: &Tensor) -> Result<Tensor> {
    if weights.ty == Type::U8 { elementwise::bitcast(graph, weights, Type::I8) } else { Ok(weights.clone()) }
}
