//! Simplifies operations as they are built: it applies coco's rewrite rules, and turns an operation on splats into a
//! splat of the scalar operation.

use coco::rules::{self, Terms};
use coco::{Op, Scalar, Type};

use crate::{Def, Node, Nodes};

pub(crate) fn apply(nodes: &mut Nodes, op: Op, operands: &[Node]) -> Node {
    // Rules rely on the types, and may drop an operand whose type is wrong.
    nodes.result(op, operands);
    rules::apply(nodes, op, operands)
}

impl Terms for Nodes {
    type Term = Node;

    fn element(&self, term: &Node) -> Type {
        self.ty(*term).element
    }

    fn as_constant(&self, term: &Node) -> Option<Scalar> {
        self.as_const(*term)
    }

    fn as_operation<'a>(&'a self, term: &'a Node) -> Option<(Op, &'a [Node])> {
        if let Def::Apply(op, operands) = &self[*term] { Some((*op, operands)) } else { None }
    }

    fn make_constant(&mut self, value: Scalar, like: &Node) -> Node {
        self.constant(value, self.ty(*like).lanes)
    }

    fn make_operation(&mut self, op: Op, operands: &[Node]) -> Node {
        let ty = self.result(op, operands);
        // These take a broadcast operand straight from memory, which a scalar form would forgo.
        let stays_wide = ty.element.is_float() && matches!(op, Op::Fma | Op::Add | Op::Mul);
        if stays_wide
            || ty.lanes == 1
            || !operands.iter().all(|&node| matches!(self[node], Def::Splat(_) | Def::Const(_)))
        {
            return self.intern(Def::Apply(op, operands.to_vec()), ty);
        }
        let scalars: Vec<Node> = operands.iter().map(|&operand| self.lane(operand, 0)).collect();
        let scalar = rules::apply(self, op, &scalars);
        self.splat(scalar, ty.lanes)
    }
}
