//! The Fourier transform and its complex results, which have one more axis for their real and imaginary parts.

use coco::Result;
use ops::spectral::{self, Fourier};
use ops::{Graph, Tensor, ensure, shape};

use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[
    One("RFFT2D", transform),
    One("REAL", |g, n| spectral::part(g, n.input(0)?, 0)),
    One("IMAG", |g, n| spectral::part(g, n.input(0)?, 1)),
    One("COMPLEX_ABS", |g, n| spectral::magnitude(g, n.input(0)?)),
];

fn transform(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (x, lengths) = (node.input(0)?, graph.indices(node.input(1)?, "the lengths")?);
    ensure!(lengths.len() == 2, "it needs 2 lengths, but has {}", lengths.len());
    let (axis, signal) = (x.axis(-2)?, shape::unsqueeze(graph, x, &[-1])?);
    let rows = spectral::transform(graph, &signal, axis + 1, &lengths[1], Fourier { inverse: false, one_sided: true })?;
    if lengths[0].is(1) && x.shape[axis].is(1) {
        return Ok(rows);
    }
    spectral::transform(graph, &rows, axis, &lengths[0], Fourier::default())
}
