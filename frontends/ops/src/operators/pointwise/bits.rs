//! Reinterprets the bytes of a tensor as elements of another size, and hashes them.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::elementwise::bitcast;
use crate::graph::expr::{apply, less};
use crate::graph::{Graph, Tensor, fixed};
use crate::shape;

pub(crate) fn word(ty: Type, bits: u64) -> Expr {
    Expr::constant(Scalar::from_bits(ty, bits))
}

pub(crate) fn xor(a: Expr, b: Expr) -> Expr {
    Expr::apply(Op::Xor, [a, b])
}

pub(crate) fn shift(op: Op, x: Expr, by: impl Into<Index>) -> Expr {
    Expr::apply(op, [x.clone(), Expr::index(by.into()).cast(x.ty())])
}

/// To the left, of an unsigned integer.
pub(crate) fn rotate(x: Expr, by: Expr) -> Expr {
    let (rest, by) = (word(x.ty(), x.ty().bits().into()) - by.clone().cast(x.ty()), by.cast(x.ty()));
    Expr::apply(Op::Or, [Expr::apply(Op::Shl, [x.clone(), by]), Expr::apply(Op::Shr, [x, rest])])
}

fn unsigned(ty: Type) -> Type {
    [Type::U8, Type::U16, Type::U32, Type::U64][ty.bytes().ilog2() as usize]
}

/// The same little-endian bytes. Narrower elements add a last axis, and wider ones take up the last axis.
pub fn reinterpret(graph: &mut Graph, x: &Tensor, ty: Type) -> Result<Tensor> {
    let (from, to) = (i64::from(x.ty.bits()), i64::from(ty.bits()));
    if x.ty.bytes() == ty.bytes() {
        return bitcast(graph, x, ty);
    }
    let x = bitcast(graph, x, unsigned(x.ty))?;
    let element = graph.load_each(&x);
    let result = if from > to {
        let part = shift(Op::Shr, element, Index::axis(x.rank()) * to).cast(unsigned(ty));
        graph.compute(&[&x.shape[..], &[(from / to).into()]].concat(), part)?
    } else {
        let last = x.axis(-1)?;
        graph.require_equal(&x.shape[last], &(to / from).into(), "the last axis does not make up one element")?;
        let part = shift(Op::Shl, element.cast(unsigned(ty)), Index::axis(last) * from);
        graph.reduce(&x.shape[..last], vec![(to / from).into()], Op::Or, part, |whole| whole)?
    };
    bitcast(graph, &result, ty)
}

/// FarmHash's 64-bit fingerprint of 2 to 8 words of 32 bits, each widened to `U64`.
fn fingerprint(words: &[Expr]) -> Expr {
    let (k1, k2) = (word(Type::U64, 0xb492_b66f_be98_f273), word(Type::U64, 0x9ae1_6a3b_2f90_404f));
    let factor = || k2.clone() + word(Type::U64, 8 * words.len() as u64);
    let pair = |n: usize| words[n].clone() + shift(Op::Shl, words[n + 1].clone(), 32);
    let right = |x: Expr, by: u64| rotate(x, word(Type::U64, 64 - by));
    let (u, v) = if words.len() <= 4 {
        let (a, b) = (pair(0) + k2.clone(), pair(words.len() - 2));
        (right(b.clone(), 37) * factor() + a.clone(), (right(a, 25) + b) * factor())
    } else {
        let (a, b, c, d) =
            (pair(0) * k1, pair(2), pair(words.len() - 2) * factor(), pair(words.len() - 4) * k2.clone());
        (right(a.clone() + b.clone(), 43) + right(c.clone(), 30) + d, a + right(b + k2.clone(), 18) + c)
    };
    let mixed = |x: Expr| xor(x.clone() * factor(), shift(Op::Shr, x * factor(), 47));
    mixed(xor(v.clone(), mixed(xor(u, v)))) * factor()
}

/// Locality-sensitive hashing. For each seed, it hashes the seed with each row of `x`, and tells as an `I32` whether
/// the weighted sum of the hashes is positive. With `packed`, each row of those bits is one number after the row's own.
pub fn lsh_projection(
    graph: &mut Graph,
    seeds: &Tensor,
    x: &Tensor,
    weights: Option<&Tensor>,
    packed: bool,
) -> Result<Tensor> {
    let (count, width) = (&x.shape[x.axis(0)?], fixed(&Index::product(&x.shape[1..]), "the size of a row")?);
    let size = width * x.ty.bytes() as i64;
    unsupported_if!(
        size % 4 != 0 || !(4..=28).contains(&size),
        "rows of {size} bytes are not hashed, only those of 1 to 7 whole words"
    );
    let (x, seeds) = (reinterpret(graph, x, Type::U8)?, bitcast(graph, seeds.expect_rank(2, "the seeds")?, Type::U32)?);
    let x = shape::reshape(graph, &x, &[count.clone(), (size / 4).into(), 4.into()])?;
    let x = reinterpret(graph, &x, Type::U32)?;
    let row = (0..size / 4).map(|n| graph.load(&x, vec![Index::axis(2), n.into()]));
    let key: Vec<_> =
        [graph.load(&seeds, map::identity(2))].into_iter().chain(row).map(|n| n.cast(Type::U64)).collect();
    let mut term = apply(Op::Bitcast(Type::I64), fingerprint(&key)).cast(Type::F64);
    if let Some(weights) = weights {
        graph.require_equal(&weights.expect_rank(1, "the weights")?.shape[0], count, "a row has no weight")?;
        term = term * graph.load(weights, vec![Index::axis(2)]).cast(Type::F64);
    }
    let positive = |sum| less(Expr::number(Type::F64, 0.0), sum).cast(Type::I32);
    let bits = graph.reduce(&seeds.shape, vec![count.clone()], Op::Add, term, positive)?;
    if !packed {
        return shape::reshape(graph, &bits, &[bits.elements()]);
    }
    let length = &seeds.shape[1];
    let bit = shift(Op::Shl, graph.load(&bits, map::identity(2)), length - 1 - Index::axis(1));
    let offset = shift(Op::Shl, Expr::index(Index::axis(0)).cast(Type::I32), length);
    graph.reduce(&seeds.shape[..1], vec![length.clone()], Op::Or, bit, |number| number + offset)
}
