//! The normal form that operations take as they are built.

use coco::{Op, Scalar};

use crate::{Def, Node, Nodes};

pub(crate) fn apply(nodes: &mut Nodes, op: Op, operands: &[Node]) -> Node {
    let ty = nodes.result(op, operands);
    match operands.iter().map(|&operand| nodes.as_const(operand)).collect::<Option<Vec<Scalar>>>() {
        Some(values) => nodes.constant(op.apply(&values), ty.lanes),
        None => nodes.intern(Def::Apply(op, operands.to_vec()), ty),
    }
}
