//! Layers with weights. Each is its ordinary operator on centred integers, whose sums are then scaled.

use coco::{Result, Type};
use ops::integer::convert::{self, Scaling};
use ops::{Graph, Tensor, ensure};

use super::Row::{self, One};
use super::activated;
use crate::file::text;
use crate::node::Node;
use crate::operators::{image, reduction};

pub const ROWS: &[Row] = &[
    One("CONV_2D", |g, n| Layer::new(image::conv, n.options.conv().activation()).apply(g, n)),
    One("DEPTHWISE_CONV_2D", |g, n| {
        Layer { axis: 3, ..Layer::new(image::depthwise_conv, n.options.depthwise().activation()) }.apply(g, n)
    }),
    One("TRANSPOSE_CONV", |g, n| {
        let layer = Layer::new(image::transpose_conv, n.options.transpose_conv().activation());
        Layer { operands: [2, 1, 3], ..layer }.apply(g, n)
    }),
    One("FULLY_CONNECTED", |g, n| {
        let layer = Layer::new(reduction::fully_connected, n.options.fully_connected().activation());
        Layer { scaling: Scaling::Float, ..layer }.apply(g, n)
    }),
];

struct Layer {
    /// The ordinary operator, without its activation.
    sums: fn(&mut Graph, &Node) -> Result<Tensor>,
    /// The numbers of the input, the weights and the bias.
    operands: [usize; 3],
    /// The axis of the weights that counts the result's channels.
    axis: usize,
    scaling: Scaling,
    activation: i8,
}

impl Layer {
    fn new(sums: fn(&mut Graph, &Node) -> Result<Tensor>, activation: i8) -> Layer {
        Layer { sums, operands: [0, 1, 2], axis: 0, scaling: Scaling::FixedPoint, activation }
    }

    /// The weights' scales, and their zero point.
    fn weights(&self, node: &Node) -> Result<(Vec<f32>, i64)> {
        let stated = node.operand(self.operands[1])?;
        let own = stated.required_quantisation()?;
        let (name, axis) = (text(stated.name()), self.axis);
        ensure!(own.scales.len() == 1 || own.axis == axis, "the scales of tensor `{name}` are not along axis {axis}");
        // Only unsigned weights, and a dense layer's with one scale, have a zero point that counts.
        let counts = stated.element_type()?.is_unsigned() || self.scaling == Scaling::Float && own.scales.len() == 1;
        Ok((own.scales, if counts { own.zero_points[0] } else { 0 }))
    }

    fn apply(&self, graph: &mut Graph, node: &Node) -> Result<Tensor> {
        let [input, weights, bias] = self.operands;
        let (x, (scales, zero), grid) = (node.coded(input)?, self.weights(node)?, node.grid()?);
        let ty = match node.optional(bias) {
            Some(own) => node.operand(bias)?.quantisation().map(|_| own.ty)?,
            None => Type::I32,
        };
        ensure!(matches!(ty, Type::I32 | Type::I64), "its bias has {ty} elements");
        let mut centred = node.clone();
        centred.inputs[input] = Some(convert::centre(graph, x.tensor, x.grid.zero, ty)?);
        centred.inputs[weights] = Some(convert::centre(graph, node.input(weights)?, zero, ty)?);
        let sums = (self.sums)(graph, &centred)?;
        let product = |scale: f32| match (x.grid.ty, self.scaling) {
            (Type::U8, Scaling::FixedPoint) => f64::from(x.grid.scale * scale),
            _ => f64::from(x.grid.scale) * f64::from(scale),
        };
        let factors: Vec<f64> = scales.into_iter().map(|scale| product(scale) / f64::from(grid.scale)).collect();
        convert::requantise(graph, &sums, &factors, self.scaling, activated(grid, self.activation)?)
    }
}
