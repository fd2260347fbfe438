//! Layers with weights. Each is its ordinary operator on centred integers, whose sums are then scaled. A hybrid layer
//! takes and gives floats, and quantises its input at run time.

use coco::{Quantisation, Result, Type};
use ops::integer::convert::{self, Scaling};
use ops::integer::hybrid::Rows;
use ops::{Graph, Tensor, elementwise, ensure, shape};

use super::conversion::{matrix, real};
use crate::node::{Node, One, Row};
use crate::operators::fused_activation::{activated, fused};
use crate::operators::hybrid_weights::signed;
use crate::operators::{image, reduction};

pub const ROWS: &[Row] = &[
    One("CONV_2D", |g, n| {
        let (options, scales) = (n.options.conv(), n.operand(1)?.required_quantisation()?.scales);
        let layer = Layer::image(image::conv, options.activation(), options.bias_type());
        Layer { asymmetric: scales.iter().any(|scale| *scale != scales[0]), ..layer }.apply(g, n)
    }),
    One("DEPTHWISE_CONV_2D", |g, n| {
        Layer { axis: 3, ..Layer::image(image::depthwise_conv, n.options.depthwise().activation(), 0) }.apply(g, n)
    }),
    One("TRANSPOSE_CONV", |g, n| {
        let options = n.options.transpose_conv();
        let layer = Layer::image(image::transpose_conv, options.activation(), options.bias_type());
        Layer { operands: [2, 1, 3], ..layer }.apply(g, n)
    }),
    One("FULLY_CONNECTED", fully_connected),
    One("BATCH_MATMUL", batch_mat_mul),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Image,
    Dense,
    Batched,
}

struct Layer {
    kind: Kind,
    /// The ordinary operator, without its activation.
    sums: fn(&mut Graph, &Node) -> Result<Tensor>,
    /// The numbers of the input, the weights and the bias.
    operands: [usize; 3],
    /// The axis of the weights that counts the result's channels.
    axis: usize,
    activation: i8,
    /// The code of the type that a 16-bit layer without a bias sums in.
    bias_type: i8,
    /// The axes of a hybrid layer's input that share a scale, and whether they have a zero point.
    row: Vec<i64>,
    asymmetric: bool,
}

fn fully_connected(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, mut node) = (node.options.fully_connected(), node.clone());
    node.inputs[0] = Some(reduction::dense_rows(graph, &node)?);
    let layer = Layer::image(reduction::fully_connected, options.activation(), options.bias_type());
    // LiteRT's kernel for blocks that state only their size always takes a zero point.
    let weights = node.operand(1)?;
    let asymmetric = options.asymmetric() || weights.is_blocked() && weights.quantization().blocks().shape().is_empty();
    Layer { kind: Kind::Dense, row: vec![-1], asymmetric, ..layer }.apply(graph, &node)
}

fn batch_mat_mul(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (options, weights) = (node.options.batch_mat_mul(), node.input(1)?);
    let layer = Layer {
        kind: Kind::Batched,
        axis: weights.axis(if options.adj_y() { -2 } else { -1 })?,
        row: vec![if options.adj_x() { -2 } else { -1 }],
        asymmetric: options.asymmetric(),
        ..Layer::image(reduction::batch_mat_mul, 0, 0)
    };
    if node.result_type != Type::I32 {
        return layer.apply(graph, node);
    }
    // These are the sums of the stored integers.
    let [x, weights] = [0, 1].map(|n| elementwise::cast(graph, node.input(n)?, Type::I32));
    layer.products(graph, node, [x?, weights?], None)
}

impl Layer {
    fn image(sums: fn(&mut Graph, &Node) -> Result<Tensor>, activation: i8, bias_type: i8) -> Layer {
        let (operands, row) = ([0, 1, 2], vec![1, 2, 3]);
        Layer { kind: Kind::Image, sums, operands, axis: 0, activation, bias_type, row, asymmetric: true }
    }

    fn products(
        &self,
        graph: &mut Graph,
        node: &Node,
        [x, weights]: [Tensor; 2],
        bias: Option<Tensor>,
    ) -> Result<Tensor> {
        let mut node = node.clone();
        node.inputs.resize(node.inputs.len().max(4), None);
        for (n, operand) in self.operands.into_iter().zip([Some(x), Some(weights), bias]) {
            node.inputs[n] = operand;
        }
        (self.sums)(graph, &node)
    }

    fn weights(&self, node: &Node) -> Result<Quantisation> {
        node.operand(self.operands[1])?.scales_along(self.axis)
    }

    fn apply(&self, graph: &mut Graph, node: &Node) -> Result<Tensor> {
        if node.input(self.operands[0])?.ty.is_float() { self.hybrid(graph, node) } else { self.integer(graph, node) }
    }

    fn integer(&self, graph: &mut Graph, node: &Node) -> Result<Tensor> {
        const INT32: i8 = 2;
        let [input, weights, bias] = self.operands;
        let (x, own, grid, stated) =
            (node.quantised(input)?, self.weights(node)?, node.grid()?, node.operand(weights)?);
        let (weights, single) = (node.input(weights)?, own.scales.len() == 1);
        let ty = match node.optional(bias) {
            Some(given) => node.operand(bias)?.quantisation().map(|_| given.ty)?,
            None if x.grid.ty.bits() == 8 || self.bias_type == INT32 => Type::I32,
            None => Type::I64,
        };
        ensure!(matches!(ty, Type::I32 | Type::I64), "its bias has {ty} elements");
        let ty = if weights.ty.bits() > 8 { Type::I64 } else { ty };
        let plain = weights.ty.bits() == 8 && stated.sparsity().traversal_order().is_empty();
        let scaling = if self.kind == Kind::Dense && plain { Scaling::Float } else { Scaling::FixedPoint };
        // Kernels that take a scale for each channel ignore the weights' zero point.
        let by_channel = !single || self.kind == Kind::Image && weights.ty.is_signed();
        let factors: Vec<f64> = own.scales.iter().map(|&scale| x.grid.product_ratio(scale, grid)).collect();

        let x = convert::centre(graph, x.tensor, x.grid.zero, ty)?;
        let weights = convert::centre(graph, weights, if by_channel { 0 } else { own.zero_points[0] }, ty)?;
        let bias = node.optional(bias).map(|bias| elementwise::cast(graph, bias, ty)).transpose()?;
        let sums = self.products(graph, node, [x, weights], bias)?;
        convert::requantise(graph, &sums, &factors, scaling, activated(grid, self.activation)?)
    }

    fn hybrid(&self, graph: &mut Graph, node: &Node) -> Result<Tensor> {
        let [input, weights, bias] = self.operands;
        let x = node.input(input)?;
        let mut rows = Rows::quantise(graph, x, &x.axes(&self.row)?, self.asymmetric)?;
        if let Some(matrix) = matrix(graph, node, weights)?.filter(|_| self.kind == Kind::Dense) {
            let sums = matrix.multiply_bytes(graph, &rows.codes, rows.zeros.as_ref())?;
            let real = rows.dequantise(graph, &sums, &[1.0], node.optional(bias))?;
            return fused(graph, real, self.activation);
        }
        let (operands, scales) = if node.operand(weights)?.is_blocked() {
            // The scales change along the sum, so they go with the weights.
            ([elementwise::cast(graph, &rows.steps, Type::F32)?, real(graph, node, weights)?], vec![1.0])
        } else {
            let weights = signed(graph, node.input(weights)?)?;
            ([rows.steps.clone(), convert::centre(graph, &weights, 0, Type::I32)?], self.weights(node)?.scales)
        };
        let sums = self.products(graph, node, operands, None)?;
        if self.row == [-2] {
            let column = shape::squeeze(graph, &rows.scales, Some(&[-2]))?;
            rows.scales = shape::unsqueeze(graph, &column, &[-1])?;
        }
        let real = rows.dequantise(graph, &sums, &scales, node.optional(bias))?;
        fused(graph, real, self.activation)
    }
}
