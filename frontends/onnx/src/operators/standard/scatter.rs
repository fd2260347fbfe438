//! Operators that write at positions which come from data.

use coco::{Index, Op, Result};
use ops::scatter::{self, Combine, Scatter};
use ops::{Graph, Tensor, ensure};

use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("Scatter", elements),
    One("ScatterElements", elements),
    One("ScatterND", |g, n| Scatter::new(n.input(0)?, n.input(2)?, combine(n)?).slices(g, n.input(1)?, true)),
    One("TensorScatter", |g, n| {
        let (data, circular) = (n.input(0)?, n.choice("mode", &[("linear", false), ("circular", true)])?);
        Scatter::new(data, n.input(1)?, Combine::Replace).along(
            g,
            data.axis(n.int("axis", -2)?)?,
            n.optional(2),
            circular,
        )
    }),
    One("MaxUnpool", max_unpool),
];

fn combine(node: &Node) -> Result<Combine> {
    use Combine::{Mean, Replace, With};
    let choices = [
        ("none", Replace),
        ("add", With(Op::Add)),
        ("mul", With(Op::Mul)),
        ("max", With(Op::Max)),
        ("min", With(Op::Min)),
        ("mean", Mean),
    ];
    node.choice("reduction", &choices)
}

fn elements(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let data = node.input(0)?;
    Scatter::new(data, node.input(2)?, combine(node)?).elements(graph, data.axis(node.int("axis", 0)?)?, node.input(1)?)
}

fn max_unpool(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, kernel) = (node.input(0)?, node.required_ints("kernel_shape")?);
    let rank = x.expect_rank(kernel.len() + 2, "X")?.rank() - 2;
    let (ones, zeros) = (vec![1; rank], vec![0; 2 * rank]);
    let (strides, pads) = (node.ints("strides")?.unwrap_or(&ones), node.ints("pads")?.unwrap_or(&zeros));
    ensure!(strides.len() == rank && pads.len() == 2 * rank, "`strides` or `pads` does not suit {rank} axes");
    let extent = |axis: usize| (&x.shape[axis + 2] - 1) * strides[axis] + kernel[axis] - pads[axis] - pads[rank + axis];
    let natural: Vec<Index> = x.shape[..2].iter().cloned().chain((0..rank).map(extent)).collect();
    let shape = node.indices(graph, "output_shape", 2)?.unwrap_or(natural);
    ensure!(shape.len() == x.rank(), "`output_shape` does not have {} axes", x.rank());
    scatter::spread(graph, &shape, node.input(1)?, x)
}
