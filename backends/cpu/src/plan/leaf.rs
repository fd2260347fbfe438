//! The instruction at the heart of a sum of integer products, which is all that instruction sets differ in.

use coco::spec::{Architecture, Spec};
use coco::{Eval, Expr, Function, Op, Type};

/// How one step of a reduction multiplies narrow integers.
#[derive(Clone, Copy)]
pub struct Leaf<'a> {
    /// Both are `I32`. The weights are the constant factor, if there is one.
    pub data: &'a Expr,
    pub weights: &'a Expr,
    /// Whether single steps may use [`Op::DotI16`] with half of each lane idle, which outruns a 32-bit multiply.
    pub halves: bool,
    /// The operation that takes a word's worth of steps at once, if the factors are stored in its types.
    pub words: Option<Op>,
    /// The instructions that either takes.
    pub work: f64,
}

fn has_vnni(spec: &Spec) -> bool {
    spec.has_feature("avx512vnni") || spec.has_feature("avxvnni") && spec.vector_bits() <= 256
}

/// See [`coco::Backend::integer_factor`].
pub fn integer_factor(spec: &Spec) -> Type {
    match () {
        _ if has_vnni(spec) => Type::U8,
        _ if spec.has_feature("dotprod") => Type::I8,
        _ => Type::I16,
    }
}

impl<'a> Leaf<'a> {
    pub fn of(function: &Function, eval: &'a Eval, spec: &Spec) -> Option<Self> {
        let [a, b] = eval
            .factors()
            .filter(|factors| factors.iter().all(|each| each.ty() == Type::I32 && each.fits(Type::I16)))?;
        let (data, weights) = if function.is_constant(a) { (b, a) } else { (a, b) };
        let halves = spec.architecture() == Some(Architecture::X86_64);
        let load = data.as_widening().filter(|data| data.as_load().is_some_and(|load| load.lookups.is_empty()));
        let packed = weights.as_widening().filter(|weights| function.is_packable(weights));
        let words = match (load.map(Expr::ty), packed.map(Expr::ty)) {
            (Some(Type::U8), Some(Type::I8)) if has_vnni(spec) => Some(Op::DotU8),
            (Some(Type::I8), Some(Type::I8)) if spec.has_feature("dotprod") => Some(Op::DotI8),
            (Some(Type::I16), Some(Type::I8 | Type::I16)) if halves => Some(Op::DotI16),
            _ => None,
        };
        let words = words.filter(|_| !function.is_constant(data));
        Some(Leaf { data, weights, halves, words, work: if halves && !has_vnni(spec) { 2.0 } else { 1.0 } })
    }

    /// How many steps [`Leaf::words`] takes.
    pub fn steps(&self) -> i64 {
        self.words.and_then(Op::factors).map_or(1, |[ty, _]| 4 / ty.bytes() as i64)
    }
}
