//! Products of matrices.

use coco::{Expr, Index, Op, Result};

use crate::broadcast;
use crate::elementwise::{check_type, common_type};
use crate::graph::subscript::{at, fetch, replacing};
use crate::graph::{Graph, Tensor};

pub(crate) const DEPTHS_DIFFER: &str = "the operands differ along the axis that is summed over";

/// `alpha * a * b + beta * addend`.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a> {
    /// Whether each operand's last two axes are swapped.
    pub transposed: [bool; 2],
    pub alpha: f32,
    pub beta: f32,
    pub addend: Option<&'a Tensor>,
}

impl Default for Product<'_> {
    fn default() -> Self {
        Product { transposed: [false; 2], alpha: 1.0, beta: 1.0, addend: None }
    }
}

/// An operand's batch axes, the extent that it keeps (a vector keeps none), and the extent that is summed over.
fn parts(x: &Tensor, summed_last: bool) -> Result<(&[Index], Option<&Index>, &Index)> {
    match &x.shape[..] {
        [] => Err(coco::Error::invalid("an operand is a scalar")),
        [depth] => Ok((&[], None, depth)),
        [batch @ .., kept, depth] if summed_last => Ok((batch, Some(kept), depth)),
        [batch @ .., depth, kept] => Ok((batch, Some(kept), depth)),
    }
}

/// As NumPy's `matmul`: leading axes broadcast, and a vector is a matrix whose other axis is dropped again.
pub fn mat_mul(graph: &mut Graph, a: &Tensor, b: &Tensor, product: Product) -> Result<Tensor> {
    let ty = check_type(common_type([a, b].into_iter().chain(product.addend))?, Op::Mul)?;
    // Whole factors keep integers exact.
    let whole = product.alpha.fract() == 0.0 && product.beta.fract() == 0.0;
    let wide = if whole { ty.computed() } else { crate::elementwise::real_type(ty) };
    let summed_last = [!product.transposed[0], product.transposed[1]];
    let ((a_batch, rows, depth), (b_batch, columns, other)) = (parts(a, summed_last[0])?, parts(b, summed_last[1])?);
    graph.require_equal(depth, other, DEPTHS_DIFFER)?;
    let batch = broadcast::common_shape(graph, &[a_batch, b_batch]);
    let shape: Vec<Index> = batch.iter().chain(rows).chain(columns).cloned().collect();

    let mut element = |x: &Tensor, own_batch: &[Index], kept: Option<usize>, summed_last: bool| {
        let mut at = broadcast::coordinates(graph, own_batch, &batch)?;
        at.extend(kept.map(Index::axis));
        at.insert(if summed_last { at.len() } else { own_batch.len() }, Index::axis(shape.len()));
        Ok::<_, coco::Error>(graph.read(x, at))
    };
    let left = element(a, a_batch, rows.map(|_| batch.len()), summed_last[0])?;
    let right = element(b, b_batch, columns.map(|_| shape.len() - 1), summed_last[1])?;
    let addend = product.addend.map(|c| broadcast::coordinates(graph, &c.shape, &shape).map(|at| graph.read(c, at)));
    let addend = addend.transpose()?.filter(|_| product.beta != 0.0);
    let scaled = |value: Expr, by: f32| {
        if by == 1.0 { value.cast(wide) } else { value.cast(wide) * Expr::number(wide, by.into()) }
    };
    graph.reduce(&shape, vec![depth.clone()], Op::Add, left * right, |sum| {
        addend.into_iter().fold(scaled(sum, product.alpha), |sum, addend| sum + scaled(addend, product.beta)).cast(ty)
    })
}

/// Multiplies each row of `x` by those of a stack of matrices that its row of `choices` names, and adds their biases.
pub fn grouped(
    graph: &mut Graph,
    x: &Tensor,
    (weights, transposed): (&Tensor, bool),
    choices: &Tensor,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let operands = [x.expect_rank(2, "the input")?, weights.expect_rank(3, "the stack of weights")?];
    let ty = check_type(common_type(operands.into_iter().chain(bias))?, Op::Mul)?;
    let (depth, columns) = if transposed { (2, 1) } else { (1, 2) };
    graph.require_equal(&x.shape[1], &weights.shape[depth], DEPTHS_DIFFER)?;
    let rows = &choices.expect_rank(2, "the choice")?.shape[0];
    graph.require_equal(&x.shape[0], rows, "a row has no choice of weights")?;
    ensure!(!weights.shape[0].is(0) || choices.elements().is(0), "there are no weights to choose from");
    let choice = crate::indexing::position(graph, choices, vec![Index::axis(0), Index::axis(1)])?;
    let mut at = vec![Index::ZERO; 3];
    (at[depth], at[columns]) = (Index::axis(3), Index::axis(2));
    let term = graph.read(x, vec![Index::axis(0), Index::axis(3)])
        * fetch(weights, replacing(at, 0, choice.clone())).cast(ty.computed());
    let shape = [&choices.shape[..], &weights.shape[columns..=columns]].concat();
    if let Some(bias) = bias {
        let needed = [&weights.shape[0], &weights.shape[columns]];
        graph.require_shape(bias, "the bias", &needed, "the bias does not fit the weights")?;
    }
    let bias = bias.map(|bias| at!(bias, choice, Index::axis(2)).cast(ty.computed()));
    graph.reduce(&shape, vec![x.shape[1].clone()], Op::Add, term, |sum| {
        bias.into_iter().fold(sum, |a, b| a + b).cast(ty)
    })
}
