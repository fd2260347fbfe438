//! Fourier transforms, windows and the mel filter bank.

use coco::{Result, Type};
use ops::spectral::{self, Fourier};
use ops::{Graph, Tensor};

use super::sequential::size;
use crate::file::constants::element_type;
use crate::file::decode::required;
use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("DFT", dft),
    One("STFT", stft),
    One("HannWindow", |g, n| window(g, n, &[0.5, -0.5])),
    One("BlackmanWindow", |g, n| window(g, n, &[0.42, -0.5, 0.08])),
    One("HammingWindow", |g, n| {
        let alpha = if n.opset < 29 { 25.0 / 46.0 } else { 0.54 };
        window(g, n, &[n.float("alpha", alpha)?.into(), (-n.float("beta", 1.0 - alpha)?).into()])
    }),
    One("MelWeightMatrix", |g, n| {
        let bands = required(size(g, n, 0, "num_mel_bins")?, "num_mel_bins")?;
        let length = required(size(g, n, 1, "dft_length")?, "dft_length")?;
        spectral::mel_weights(g, result_type(n)?, (&bands, &length), [n.input(2)?, n.input(3)?, n.input(4)?])
    }),
];

fn dft(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, kind) = (node.input(0)?, Fourier { inverse: node.flag("inverse")?, one_sided: node.flag("onesided")? });
    let axis = x.axis(match node.optional(2) {
        Some(axis) => graph.integer(axis, "`axis`")?,
        None => node.int("axis", if node.opset < 20 { 1 } else { -2 })?,
    })?;
    let natural = if kind.inverse && kind.one_sided { (&x.shape[axis] - 1) * 2 } else { x.shape[axis].clone() };
    spectral::transform(graph, x, axis, &size(graph, node, 1, "dft_length")?.unwrap_or(natural), kind)
}

fn stft(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, window) = (node.input(0)?, node.optional(2));
    let step = required(size(graph, node, 1, "frame_step")?, "frame_step")?;
    let length = size(graph, node, 3, "frame_length")?.or(window.map(Tensor::elements));
    let length = required(length.or(x.shape.get(1).cloned()), "frame_length")?;
    let real = x.shape.get(2).is_none_or(|parts| parts.is(1));
    // ONNX Runtime takes a real signal without its last axis, and PyTorch writes it so.
    let x = if x.rank() == 2 { ops::shape::unsqueeze(graph, x, &[2])? } else { x.clone() };
    spectral::stft(graph, &x, (&length, &step), window, node.int("onesided", real.into())? != 0)
}

fn result_type(node: &Node) -> Result<Type> {
    element_type(node.int("output_datatype", Type::F32.code().into())?)
}

fn window(graph: &mut Graph, node: &Node, weights: &[f64]) -> Result<Tensor> {
    let size = required(size(graph, node, 0, "size")?, "size")?;
    spectral::cosine_window(graph, result_type(node)?, &size, weights, node.int("periodic", 1)? != 0)
}
