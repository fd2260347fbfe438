//! Ordinary operators on complex tensors, which have one more axis for their real and imaginary parts.

use coco::{Error, Op, Result, Scalar};
use ops::elementwise::binary;
use ops::{Graph, Tensor, is_listed, slicing, spectral};

use crate::node::{Node, Row};

/// The operators that know of the extra axis.
const AWARE: &str = "RFFT2D REAL IMAG COMPLEX_ABS IF WHILE STABLEHLO_CASE STABLEHLO_COMPOSITE";
/// The operators that do the same to the real and to the imaginary parts.
const PARTWISE: &str = "\
    ADD SUB NEG ZEROS_LIKE RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE BROADCAST_TO TILE SLICE STRIDED_SLICE GATHER GATHER_ND \
    CONCATENATION PACK UNPACK SPLIT SPLIT_V PAD PADV2 REVERSE_V2 SELECT SELECT_V2";

/// Translates an operator of which these inputs are complex, or whose results are.
pub fn translate(graph: &mut Graph, row: &Row, node: &Node, inputs: &[bool], results: bool) -> Result<Vec<Tensor>> {
    // Takes this part of the first complex operand, and that of the others.
    let on = |graph: &mut Graph, first: usize, others: usize| {
        let mut node = node.clone();
        for (n, (input, _)) in node.inputs.iter_mut().zip(inputs).filter(|(_, complex)| **complex).enumerate() {
            let part = if n == 0 { first } else { others };
            *input = input.as_ref().map(|input| spectral::part(graph, input, part as _)).transpose()?;
        }
        row.translate(graph, &node)
    };
    let (real, imaginary) = match row.name() {
        _ if is_listed(AWARE, row.name()) => return row.translate(graph, node),
        "SHAPE" | "RANK" | "CAST" if !results => return on(graph, 0, 0),
        "CAST" if inputs == [false] => {
            let real = row.translate(graph, node)?;
            let zeros = graph.filled(&real[0].shape, Scalar::zero(real[0].ty))?;
            (real, vec![zeros])
        }
        "MUL" if inputs == [true; 2] => {
            let [ac, bd, ad, bc] = [(0, 0), (1, 1), (0, 1), (1, 0)].map(|(first, second)| on(graph, first, second));
            (vec![binary(graph, Op::Sub, &ac?[0], &bd?[0])?], vec![binary(graph, Op::Add, &ad?[0], &bc?[0])?])
        }
        name if is_listed(PARTWISE, row.name()) || name == "CAST" => (on(graph, 0, 0)?, on(graph, 1, 1)?),
        _ => return Err(Error::unsupported("it is not supported on complex elements")),
    };
    real.iter().zip(&imaginary).map(|(real, imaginary)| slicing::stack(graph, &[real, imaginary], -1)).collect()
}
