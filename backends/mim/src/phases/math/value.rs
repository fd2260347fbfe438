//! Nodes with operators, so that a formula reads as one.

use std::cell::RefCell;

use coco::{Op, Scalar, Type};

use crate::{Node, Nodes};

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub nodes: &'a RefCell<Nodes>,
    pub node: Node,
}

/// A value, or a number that takes the type and the lanes of another value.
pub(super) trait Operand<'a> {
    fn typed_like(self, other: Value<'a>) -> Value<'a>;
}

impl<'a> Operand<'a> for Value<'a> {
    fn typed_like(self, _: Value<'a>) -> Value<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn typed_like(self, other: Value<'a>) -> Value<'a> {
        other.constant(Scalar::from_f64(other.ty(), self))
    }
}

impl<'a> Operand<'a> for i64 {
    fn typed_like(self, other: Value<'a>) -> Value<'a> {
        other.constant(Scalar::from_int(other.ty(), self.into()))
    }
}

impl<'a> Value<'a> {
    pub fn ty(self) -> Type {
        self.nodes.borrow().ty(self.node).element
    }

    pub fn as_const(self) -> Option<f64> {
        self.nodes.borrow().as_const(self.node).map(Scalar::to_f64)
    }

    fn constant(self, value: Scalar) -> Self {
        let mut nodes = self.nodes.borrow_mut();
        let lanes = nodes.ty(self.node).lanes;
        Value { node: nodes.constant(value, lanes), ..self }
    }

    fn apply<const N: usize>(op: Op, operands: [Self; N]) -> Self {
        let nodes = operands[0].nodes;
        Value { nodes, node: nodes.borrow_mut().apply(op, &operands.map(|operand| operand.node)) }
    }

    pub fn unary(self, op: Op) -> Self {
        Self::apply(op, [self])
    }

    pub fn binary(self, op: Op, other: impl Operand<'a>) -> Self {
        Self::apply(op, [self, other.typed_like(self)])
    }

    pub fn fma(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Self {
        Self::apply(Op::Fma, [self, factor.typed_like(self), addend.typed_like(self)])
    }

    /// This value, but `other` where the condition holds.
    pub fn unless(self, condition: Self, other: impl Operand<'a>) -> Self {
        Self::apply(Op::Select, [condition, other.typed_like(self), self])
    }

    /// The bits of a float, as a signed integer.
    pub fn bits(self) -> Self {
        self.unary(Op::Bitcast(if self.ty() == Type::F32 { Type::I32 } else { Type::I64 }))
    }

    /// The float with these bits.
    pub fn float(self) -> Self {
        self.unary(Op::Bitcast(if self.ty() == Type::I32 { Type::F32 } else { Type::F64 }))
    }
}

macro_rules! methods {
    ($($method:ident $op:ident),+) => {
        impl<'a> Value<'a> {$(
            pub fn $method(self, other: impl Operand<'a>) -> Self {
                self.binary(Op::$op, other)
            }
        )+}
    };
}

methods!(min Min, max Max, eq Eq, ne Ne, lt Lt);

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),+) => {$(
        impl<'a, T: Operand<'a>> std::ops::$trait<T> for Value<'a> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(Op::$op, other)
            }
        }
    )+};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Shl shl Shl, Shr shr Shr);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
