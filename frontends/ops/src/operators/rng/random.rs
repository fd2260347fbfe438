//! Random numbers. Each is a hash of a seed, the count of its stream's earlier draws and its own place, so no target or
//! thread count changes it.

use std::f64::consts::TAU;

use coco::index::map;
use coco::{Bag, Expr, Index, Op, Result, Type};

use crate::bits::{shift, word, xor};
use crate::elementwise::{check_type, convert};
use crate::graph::expr::{apply, less, number};
use crate::graph::{Graph, Tensor, Variable};

/// One tensor's worth of random numbers, by its key.
pub struct Draw(Expr);

/// The count of a stream's draws, or without a stream the seed.
fn state(graph: &mut Graph, stream: Option<String>) -> Result<Variable> {
    if let Some(variable) = graph.random.get(&stream) {
        return Ok(variable.clone());
    }
    let variable = graph.state(Type::U64, &[], vec![0; 8].into())?;
    graph.random.insert(stream, variable.clone());
    Ok(variable)
}

/// A `U64` of which every bit depends on the whole of the session's seed.
pub fn session_key(graph: &mut Graph) -> Result<Tensor> {
    let variable = state(graph, None)?;
    let bag = graph.function[variable.object()].bag;
    graph.function[bag].key = Some(Bag::SEED_KEY);
    let seed = graph.current(&variable)?;
    graph.compute(&[], mix(graph.load(&seed, Vec::new())))
}

/// The finaliser of SplitMix64.
fn mix(x: Expr) -> Expr {
    let fold = |x: Expr, by: i64| xor(x.clone(), shift(Op::Shr, x, by));
    fold(fold(fold(x, 30) * word(Type::U64, 0xbf58_476d_1ce4_e5b9), 27) * word(Type::U64, 0x94d0_49bb_1331_11eb), 31)
}

/// Every reader sees the same draws, even of 16-bit floats.
fn rounded(graph: &mut Graph, shape: &[Index], value: Expr, ty: Type) -> Result<Tensor> {
    let wide = graph.compute(shape, value)?;
    convert(graph, &wide, ty)
}

impl Draw {
    /// The next of the stream with this name. Without a seed, that comes from the session's and the name's FNV hash.
    pub fn next(graph: &mut Graph, stream: &str, seed: Option<u64>) -> Result<Draw> {
        let seed = match seed {
            Some(seed) => word(Type::U64, seed),
            None => {
                let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
                let session = session_key(graph)?;
                graph.load(&session, Vec::new()) + word(Type::U64, stream.bytes().fold(0xcbf2_9ce4_8422_2325, step))
            }
        };
        let counter = state(graph, Some(stream.into()))?;
        let count = graph.current(&counter)?;
        let count = graph.load(&count, Vec::new());
        let key = graph.compute(&[], mix(seed + mix(count.clone())))?;
        let later = graph.compute(&[], count + word(Type::U64, 1))?;
        graph.assign(&counter, &later)?;
        Ok(Draw(graph.load(&key, Vec::new())))
    }

    /// Number `draw` of the two that each element of `shape` may take. It lies in `0..1`, and `ty` holds it exactly.
    fn unit(&self, shape: &[Index], draw: i64, ty: Type) -> Expr {
        let place = Expr::index(map::flatten(&map::identity(shape.len()), shape) * 2 + draw + 1).cast(Type::U64);
        let bits = mix(self.0.clone() + place * word(Type::U64, 0x9e37_79b9_7f4a_7c15));
        let digits: i64 = match ty {
            Type::F64 => 53,
            Type::F16 => 11,
            Type::Bf16 => 8,
            _ => 24,
        };
        let whole = shift(Op::Shr, bits, 64 - digits).cast(Type::I64).cast(ty.computed());
        whole * Expr::number(ty.computed(), 0.5_f64.powi(digits as i32))
    }

    pub fn uniform(self, graph: &mut Graph, ty: Type, shape: &[Index], low: f32, high: f32) -> Result<Tensor> {
        let unit = self.unit(&graph.checked(ty, shape)?, 0, check_type(ty, Op::Exp)?);
        rounded(graph, shape, number(&unit, low) + number(&unit, f64::from(high) - f64::from(low)) * unit, ty)
    }

    /// By the transform of Box and Muller.
    pub fn normal(self, graph: &mut Graph, ty: Type, shape: &[Index], mean: f32, deviation: f32) -> Result<Tensor> {
        let (shape, wide) = (graph.checked(ty, shape)?, check_type(ty, Op::Exp)?.computed());
        let [u, v] = [0, 1].map(|draw| self.unit(&shape, draw, wide));
        let radius = apply(Op::Sqrt, number(&u, -2) * apply(Op::Log, number(&u, 1) - u));
        let standard = radius * apply(Op::Cos, number(&v, TAU) * v);
        rounded(graph, &shape, number(&standard, mean) + number(&standard, deviation) * standard, ty)
    }

    /// One with the probability that each element gives, and otherwise zero.
    pub fn bernoulli(self, graph: &mut Graph, chances: &Tensor, ty: Type) -> Result<Tensor> {
        let unit = self.unit(&chances.shape, 0, check_type(chances.ty, Op::Exp)?.computed());
        graph.compute(&chances.shape, less(unit, graph.read_each(chances)).cast(ty))
    }

    /// Draws `count` classes for each row of unnormalised logarithms of probabilities.
    pub fn multinomial(self, graph: &mut Graph, logits: &Tensor, count: &Index, ty: Type) -> Result<Tensor> {
        let wide = check_type(logits.expect_rank(2, "the input")?.ty, Op::Exp)?.computed();
        let shape = graph.checked(wide, &[logits.shape[0].clone(), count.clone(), logits.shape[1].clone()])?;
        // The class whose logit is greatest under Gumbel noise has just the wanted distribution.
        let noise = -apply(Op::Log, -apply(Op::Log, self.unit(&shape, 0, wide)));
        let noisy = graph.compute(&shape, graph.read(logits, vec![Index::axis(0), Index::axis(2)]) + noise)?;
        crate::argmax::find(graph, &noisy, Op::Max, 2, false, false, ty)
    }
}
