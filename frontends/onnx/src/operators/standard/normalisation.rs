//! Normalisations, and the losses of classifiers.

use coco::{Index, Result};
use ops::loss::{self, Total};
use ops::normalisation::{self, Norm};
use ops::{Graph, Tensor, elementwise, ensure, reduction, shape, unsupported_if};

use crate::file::constants::element_type;
use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    One("BatchNormalization", batch),
    One("InstanceNormalization", |g, n| norm(n, Some(n.input(2)?))?.instance(g, n.input(0)?)),
    One("GroupNormalization", |g, n| norm(n, Some(n.input(2)?))?.group(g, n.input(0)?, n.required_int("num_groups")?)),
    Many("LayerNormalization", |g, n| {
        let results = norm(n, n.optional(2))?.layer(g, n.input(0)?, n.axis("axis", -1)?)?;
        in_stash_type(g, n, results.into())
    }),
    Many("RMSNormalization", root_mean_square),
    // ONNX Runtime's optimiser puts this in the standard domain.
    Many("SimplifiedLayerNormalization", root_mean_square),
    One("LpNormalization", |g, n| normalisation::lp(g, n.input(0)?, n.axis("axis", -1)?, n.int("p", 2)?)),
    One("MeanVarianceNormalization", mean_variance),
    One("LRN", local_response),
    One("NegativeLogLikelihoodLoss", |g, n| likelihood(g, n, n.input(0)?)),
    Many("SoftmaxCrossEntropyLoss", cross_entropy),
];

fn epsilon(node: &Node) -> Result<f32> {
    node.float("epsilon", 1e-5)
}

fn norm<'a>(node: &'a Node, bias: Option<&'a Tensor>) -> Result<Norm<'a>> {
    Ok(Norm { scale: node.input(1)?, bias, epsilon: epsilon(node)? })
}

fn batch(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    // Before opset 14, asking for the statistics is what selects training.
    refuse_training(node.flag("training_mode")? || (1..node.proto.output.len()).any(|n| node.wants(n)))?;
    let parameters = [node.input(1)?, node.input(2)?, node.input(3)?, node.input(4)?];
    let x = node.input(0)?;
    if node.int("spatial", 1)? != 0 || parameters[0].rank() == 1 {
        return normalisation::batch(graph, x, parameters, epsilon(node)?);
    }
    // Each element of an item has parameters of its own.
    let (batch, item) = (&x.shape[x.axis(0)?], Index::product(&x.shape[1..]));
    let rows = shape::reshape(graph, x, &[batch.clone(), item.clone()])?;
    let [a, b, c, d] = parameters.map(|each| shape::reshape(graph, each, std::slice::from_ref(&item)));
    let result = normalisation::batch(graph, &rows, [&a?, &b?, &c?, &d?], epsilon(node)?)?;
    shape::reshape(graph, &result, &x.shape)
}

/// Gives the statistics, which follow the result, the type that the node states.
fn in_stash_type(graph: &mut Graph, node: &Node, mut results: Vec<Tensor>) -> Result<Vec<Tensor>> {
    for statistic in &mut results[1..] {
        *statistic = elementwise::cast(graph, statistic, element_type(node.int("stash_type", 1)?)?)?;
    }
    Ok(results)
}

fn root_mean_square(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let results = norm(node, None)?.root_mean_square(graph, node.input(0)?, node.axis("axis", -1)?)?;
    in_stash_type(graph, node, results.into())
}

fn mean_variance(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    // Before opset 9, two flags choose among fewer forms.
    let default: &[i64] = if node.flag("across_channels")? { &[0, 1, 2, 3] } else { &[0, 2, 3] };
    let axes = x.axes(node.ints("axes")?.unwrap_or(default))?;
    let axes = if axes.is_empty() { (0..x.rank()).collect() } else { axes };
    if node.int("normalize_variance", 1)? == 0 {
        let [_, centred, _] = normalisation::moments(graph, x, &axes)?;
        return elementwise::cast(graph, &centred, x.ty);
    }
    normalisation::mean_variance(graph, x, &axes, node.float("epsilon", 1e-9)?)
}

fn local_response(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, size) = (node.input(0)?, node.required_int("size")?);
    ensure!(size > 0, "`size` is {size}");
    let factors = [node.float("bias", 1.0)?, node.float("alpha", 1e-4)? / size as f32, node.float("beta", 0.75)?];
    normalisation::local_response(graph, x, x.axis(1)?, [(size - 1) / 2, size / 2], factors)
}

fn likelihood(graph: &mut Graph, node: &Node, x: &Tensor) -> Result<Tensor> {
    let total = node.choice("reduction", &[("mean", Total::Mean), ("sum", Total::Sum), ("none", Total::None)])?;
    loss::negative_likelihood(graph, x, node.input(1)?, node.optional(2), node.stated_int("ignore_index")?, total)
}

fn cross_entropy(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let wide = elementwise::cast(graph, x, x.ty.computed())?;
    let logarithms = reduction::log_softmax(graph, &wide, &[x.axis(1)?])?;
    [likelihood(graph, node, &logarithms)?, logarithms]
        .iter()
        .map(|each| elementwise::cast(graph, each, x.ty))
        .collect()
}

pub fn refuse_training(training: bool) -> Result<()> {
    unsupported_if!(training, "training mode is not supported; export the model for inference");
    Ok(())
}
