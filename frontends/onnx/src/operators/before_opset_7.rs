//! The forms that operators had before opset 7, where those differ from the later ones.

use coco::{Error, Index, Result};
use ops::resize::Scale;
use ops::{Graph, Tensor, activation, elementwise, ensure, extents, shape, slicing, unsupported_if, zero_extents};

use super::standard::{movement, reduction, resize, standard, standard_results, window};
use crate::file::constants::named_type;
use crate::file::decode::required;
use crate::node::{Many, Node, One, Row};

/// Each row holds before the opset that comes with it.
pub const ROWS: &[(i64, Row)] = &[
    (7, One("Add", aligned)),
    (7, One("Sub", aligned)),
    (7, One("Mul", aligned)),
    (7, One("Div", aligned)),
    (7, One("Pow", aligned)),
    (7, One("And", aligned)),
    (7, One("Or", aligned)),
    (7, One("Xor", aligned)),
    (7, One("Equal", aligned)),
    (7, One("Greater", aligned)),
    (7, One("Less", aligned)),
    (7, One("PRelu", prelu)),
    (7, Many("BatchNormalization", inference_only)),
    (7, Many("Dropout", inference_only)),
    (7, One("Upsample", upsample)),
    (6, One("Cast", cast)),
    (6, One("Selu", |g, n| activation::elu(g, n.input(0)?, n.float("alpha", 1.6732)?, n.float("gamma", 1.0507)?))),
    (6, One("Tile", tile)),
    (5, One("Reshape", |g, n| zero_extents::reshape(g, n.input(0)?, &extents(n.required_ints("shape")?)))),
    (4, One("Concat", |g, n| slicing::concat(g, &n.all()?, n.int("axis", 1)?))),
    (2, One("Pad", |g, n| movement::pad(g, n, "paddings"))),
    (2, One("LpPool", |g, n| window::lp_pool(g, n, power(n)?))),
    (2, One("GlobalLpPool", |g, n| reduction::global_lp_pool(g, n, power(n)?))),
];

/// Adds axes behind those of `x`, so that they line up with those of `like` from `axis` on.
fn from_axis(graph: &mut Graph, x: &Tensor, like: &Tensor, axis: i64) -> Result<Tensor> {
    let end = like.axis(axis)? + x.rank();
    ensure!(end <= like.rank(), "shape {:?} does not fit {:?} from axis {axis} on", x.shape, like.shape);
    shape::reshape(graph, x, &[x.shape.clone(), vec![Index::ONE; like.rank() - end]].concat())
}

fn aligned(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    let b = match (node.flag("broadcast")?, node.stated_int("axis")?) {
        (true, Some(axis)) if !b.elements().is(1) => from_axis(graph, b, a, axis)?,
        _ => b.clone(),
    };
    standard(graph, &node.proto.op_type, &node.with([Some(a.clone()), Some(b)]))
}

/// A list of slopes has one for each channel.
fn prelu(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, slope) = (node.input(0)?, node.input(1)?);
    let slope = if slope.rank() == 1 && x.rank() > 1 { from_axis(graph, slope, x, 1)? } else { slope.clone() };
    activation::prelu(graph, x, &slope)
}

/// As in ONNX's version converter, a node that states no mode is for inference.
fn inference_only(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    unsupported_if!(node.int("is_test", 1)? == 0, "training mode is not supported; export the model for inference");
    standard_results(graph, &node.proto.op_type, node)
}

fn upsample(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    // Exporters wrote the list of opset 7 before that was released.
    if node.floats("scales")?.is_some() {
        return standard(graph, "Upsample", node);
    }
    let scale = |name| node.required_float(name);
    resize::by_scales(graph, node, [1.0, 1.0, scale("height_scale")?, scale("width_scale")?].map(Scale::Fixed).into())
}

fn cast(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    elementwise::convert(graph, node.input(0)?, named_type(&node.required_text("to")?)?)
}

/// The count and the axis have the type of the data.
fn tile(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let number =
        |n: usize, what: &str| Ok::<_, Error>(required(graph.numbers(node.input(n)?, what)?.pop(), what)?.to_f64());
    let (x, count, axis) = (node.input(0)?, number(1, "tiles")?, number(2, "axis")?);
    let mut repeats = vec![Index::ONE; x.rank()];
    repeats[x.axis(axis as i64)?] = (count as i64).into();
    slicing::tile(graph, x, &repeats)
}

fn power(node: &Node) -> Result<i64> {
    match node.float("p", 2.0)? {
        p if p.fract() == 0.0 => Ok(p as i64),
        p => Err(Error::unsupported(format!("`p` = {p} is not supported"))),
    }
}
