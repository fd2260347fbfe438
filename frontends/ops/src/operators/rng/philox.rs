//! Random numbers from the counter-based generators Philox and Threefry, as TensorFlow draws them.
//!
//! A generator's state is two or three `U64`: the key, the count of blocks drawn, and the rest of Philox's counter.

use std::f64::consts::TAU;

use coco::index::map;
use coco::{Accumulator, Expr, Index, Op, Result, Type};

use crate::bits::{rotate, shift, word, xor};
use crate::graph::expr::{apply, choose, equal, int64, less, max, number};
use crate::graph::{Graph, Tensor};
use crate::reduction::{Reduction, reduce};
use crate::scan::{self, ScanMode};
use crate::{elementwise, table_lookup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generator {
    /// Philox 4x32 with 10 rounds.
    Philox,
    /// Threefry 2x32 with 20 rounds.
    Threefry,
}

/// The first word and the second.
fn halves(x: Expr) -> [Expr; 2] {
    [x.clone(), shift(Op::Shr, x, 32)].map(|half| half.cast(Type::U32))
}

/// The item at a position that the index gives.
fn pick(position: &Index, items: &[Expr]) -> Expr {
    let later = |earlier, (n, item): (i64, &Expr)| choose(equal(int64(position), int64(n)), item.clone(), earlier);
    (1..).zip(&items[1..]).fold(items[0].clone(), later)
}

impl Generator {
    /// The words in a block.
    fn width(self) -> i64 {
        if self == Generator::Philox { 4 } else { 2 }
    }

    /// The number of rounds, and each word of the block before the first and after round `round`.
    fn rounds(self, key: [Expr; 2], counter: Vec<Expr>, round: Index) -> (i64, Vec<Expr>, Vec<Expr>) {
        let (x, small) = (|n| Expr::acc(n, Type::U32), |index: Index| int64(index).cast(Type::U32));
        if self == Generator::Philox {
            let product = |n, by| halves(x(n).cast(Type::U64) * word(Type::U64, by));
            let ([low, high], [other_low, other_high]) = (product(0, 0xd251_1f53), product(2, 0xcd9e_8d57));
            let key = |n: usize, step| key[n].clone() + small(round.clone()) * word(Type::U32, step);
            let (first, third) = (xor(other_high, x(1)), xor(high, x(3)));
            return (
                10,
                counter,
                vec![xor(first, key(0, 0x9e37_79b9)), other_low, xor(third, key(1, 0xbb67_ae85)), low],
            );
        }
        let keys =
            [key[0].clone(), key[1].clone(), xor(xor(key[0].clone(), key[1].clone()), word(Type::U32, 0x1bd1_1bda))];
        let distance = pick(&(&round % 8), &[13, 15, 26, 6, 17, 29, 16, 24].map(|by| word(Type::U32, by)));
        // Every fourth round ends by adding the next key.
        let (due, next) = (small(&round % 4 / 3), &round / 4 + 1);
        let first = x(0) + x(1) + due.clone() * pick(&(&next % 3), &keys);
        let second = xor(rotate(x(1), distance), x(0) + x(1)) + due * (pick(&((&next + 1) % 3), &keys) + small(next));
        (20, counter.into_iter().zip(key).map(|(count, key)| count + key).collect(), vec![first, second])
    }

    /// The next `count` words as `U32`, and the state after them.
    pub fn draw(self, graph: &mut Graph, state: &Tensor, count: &Index) -> Result<[Tensor; 2]> {
        let long = state.shape == [3.into()] && self == Generator::Philox;
        let sound = state.ty == Type::U64 && (long || state.shape == [2.into()]);
        ensure!(sound, "{} {:?} is no state of {self:?}", state.ty, state.shape);
        let part = |n: i64| graph.load(state, vec![n.into()]);
        let block = part(1) + int64(Index::axis(0) / self.width()).cast(Type::U64);
        let counter = [halves(block), halves(part(if long { 2 } else { 0 }))].concat();
        let (rounds, first, next) = self.rounds(halves(part(0)), counter, Index::axis(1));
        let words: Vec<Expr> = (0..next.len()).map(|n| Expr::acc(n, Type::U32)).collect();
        let accumulators = first.into_iter().zip(next).map(|(init, update)| Accumulator { init, update }).collect();
        let value = pick(&(Index::axis(0) % self.width()), &words);
        let words = graph.evaluate(std::slice::from_ref(count), vec![rounds.into()], accumulators, value)?;
        Ok([words, skip(graph, state, count.div_ceil(self.width()))?])
    }
}

fn skip(graph: &mut Graph, state: &Tensor, blocks: Index) -> Result<Tensor> {
    let step = choose(equal(int64(Index::axis(0)), int64(1)), int64(blocks), int64(0)).cast(Type::U64);
    graph.compute(&state.shape, graph.load(state, map::identity(1)) + step)
}

/// The last `digits` bits, as a number from 0 up to 1.
fn fraction(bits: Expr, digits: u32, ty: Type) -> Expr {
    let kept = Expr::apply(Op::And, [word(bits.ty(), (1 << digits) - 1), bits]);
    kept.cast(ty) * Expr::number(ty, 0.5_f64.powi(digits as i32))
}

/// `F32` numbers from 0 up to 1, and Philox's state after them.
pub fn uniform(graph: &mut Graph, state: &Tensor, shape: &[Index]) -> Result<[Tensor; 2]> {
    let shape = graph.checked(Type::F32, shape)?;
    let [words, state] = Generator::Philox.draw(graph, state, &Index::product(&shape))?;
    let bits = graph.load(&words, vec![map::flatten(&map::identity(shape.len()), &shape)]);
    Ok([graph.compute(&shape, fraction(bits, 23, Type::F32))?, state])
}

/// As [`uniform`], from the standard normal distribution, in pairs by the transform of Box and Muller.
pub fn normal(graph: &mut Graph, state: &Tensor, shape: &[Index]) -> Result<[Tensor; 2]> {
    let shape = graph.checked(Type::F32, shape)?;
    let [pairs, state] = uniform(graph, state, &[Index::product(&shape).div_ceil(2), 2.into()])?;
    let place = map::flatten(&map::identity(shape.len()), &shape);
    let [u, v] = [0, 1].map(|n: i64| graph.load(&pairs, vec![&place / 2, n.into()]));
    let radius = apply(Op::Sqrt, number(&u, -2) * apply(Op::Log, max(number(&u, 1e-7), u)));
    let waves = [Op::Sin, Op::Cos].map(|op| apply(op, number(&v, TAU) * v.clone()));
    Ok([graph.compute(&shape, radius * pick(&(place % 2), &waves))?, state])
}

/// As [`uniform`], for `count` classes from each row of logarithms of weights. One that is not finite is never drawn.
pub fn classes(graph: &mut Graph, state: &Tensor, logits: &Tensor, count: &Index, ty: Type) -> Result<[Tensor; 2]> {
    ensure!(ty.is_integer(), "classes cannot have {ty} elements");
    let logits = elementwise::cast(graph, logits.expect_rank(2, "the input")?, Type::F64)?;
    let logits = elementwise::real(graph, &logits, |x| {
        choose(less(apply(Op::Abs, x.clone()), number(&x, f64::INFINITY)), x.clone(), number(&x, f64::NEG_INFINITY))
    })?;
    let top = reduce(graph, &logits, Reduction::Fold(Op::Max), &[1], true)?;
    let weights = elementwise::map(graph, Op::Exp, [&logits, &top], |[x, top]| {
        apply(Op::Exp, x - max(number(&top, f32::MIN), top))
    })?;
    let totals = scan::cumulative(graph, &weights, 1, Op::Add, ScanMode::default())?;
    let shape = graph.checked(Type::F64, &[logits.shape[0].clone(), count.clone()])?;
    graph.require_order(&Index::ONE, &logits.shape[1], "there are no classes")?;
    let [words, _] = Generator::Philox.draw(graph, state, &(Index::product(&shape) * 2))?;
    let half = |n: i64| graph.load(&words, vec![map::flatten(&map::identity(2), &shape) * 2 + n]).cast(Type::U64);
    let total = graph.load(&totals, vec![Index::axis(0), &logits.shape[1] - 1]);
    let targets = graph.compute(&shape, fraction(shift(Op::Shl, half(0), 32) + half(1), 52, Type::F64) * total)?;
    // TensorFlow sets aside far more blocks than it uses.
    Ok([
        table_lookup::bucketize(graph, &targets, &totals, ty)?,
        skip(graph, state, &shape[0] * count.div_ceil(4) * 2048)?,
    ])
}
