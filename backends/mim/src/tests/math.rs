//! The expanded functions against `Op::apply`, which calls libm in `f64`.

use coco::{Op, Scalar, Type};
use fastrand::Rng;

use super::after;
use super::builder::kernel;
use crate::{Def, Kernel, Stmt};

const SPECIAL: [f64; 24] = [
    0.0,
    1.0,
    2.0,
    3.0,
    0.5,
    2.5,
    3.9,
    4.0,
    9.1,
    87.4,
    88.72,
    88.73,
    103.9,
    104.0,
    709.7,
    709.8,
    745.1,
    745.2,
    1e-40,
    5e-324,
    3e38,
    f64::MAX,
    f64::INFINITY,
    f64::NAN,
];

/// A function of two loaded vectors, after `expand-math`.
struct Expanded(Kernel);

impl Expanded {
    fn new(op: Op, ty: Type, exponent: Option<f64>) -> Expanded {
        let kernel = kernel(64, |b| {
            let (x, y) = (b.load(ty, 3, 0, None), b.load(ty, 3, 3, None));
            let y = exponent.map_or(y, |value| b.0.nodes.constant(Scalar::from_f64(ty, value), 3));
            let value = b.0.nodes.apply(op, &[x, y][..op.arity()]);
            b.store(0, value);
        });
        let mut kernel = after("kernel(expand-math)", &kernel);
        crate::phases::dead_code::compact(&mut kernel);
        Expanded(kernel)
    }

    /// Evaluates one lane. `fused` says whether an `Fma` rounds once.
    fn at(&self, operands: [Scalar; 2], fused: bool) -> Scalar {
        let (nodes, mut operands, mut values) = (&self.0.nodes, operands.into_iter(), Vec::<Scalar>::new());
        for node in nodes.iter() {
            let mut parts = [Scalar::from(false); 3];
            parts.iter_mut().zip(nodes[node].operands()).for_each(|(value, part)| *value = values[part.0 as usize]);
            values.push(match nodes[node] {
                Def::Const(value) => value,
                Def::Bound(_) => operands.next().unwrap(),
                Def::Apply(Op::Fma, _) if !fused => Op::Add.apply(&[Op::Mul.apply(&parts[..2]), parts[2]]),
                Def::Apply(op, _) if !op.is_transcendental() => op.apply(&parts[..op.arity()]),
                ref other => panic!("{other:?} is left"),
            });
        }
        let Some(Stmt::Store { value, .. }) = self.0.body.last() else { unreachable!() };
        values[value.0 as usize]
    }
}

/// How many floats apart the two are. Signs, infinities and NaN must agree.
fn distance(a: Scalar, b: Scalar) -> u64 {
    let (x, y) = (a.to_f64(), b.to_f64());
    match () {
        _ if x.is_nan() && y.is_nan() => 0,
        _ if x.is_finite() != y.is_finite() || x.is_nan() || y.is_nan() => u64::MAX,
        _ => a.bits().abs_diff(b.bits()),
    }
}

fn special(ty: Type) -> impl Iterator<Item = Scalar> + Clone {
    SPECIAL.into_iter().flat_map(|value| [value, -value]).map(move |value| Scalar::from_f64(ty, value))
}

/// Any bits at all, numbers of every moderate size, and the neighbours of multiples of a quarter turn.
fn samples(ty: Type, count: u32, seed: u64) -> impl Iterator<Item = Scalar> {
    let mut random = Rng::with_seed(seed);
    (0..count).map(move |n| match n % 8 {
        0 => Scalar::from_bits(ty, random.u64(..)),
        1 => Scalar::from_f64(ty, f64::from(n / 8) * std::f64::consts::FRAC_PI_2),
        _ => Scalar::from_f64(ty, (random.f64() - 0.5) * 2_f64.powi(random.i32(0..12))),
    })
}

fn assert_close(op: Op, expanded: &Expanded, operands: [Scalar; 2], units: f64) {
    let wanted = op.apply(&operands[..op.arity()]);
    for fused in [true, false] {
        let found = expanded.at(operands, fused);
        assert!(distance(found, wanted) as f64 <= units, "{op}{operands:?} is {wanted}, not {found}; fused: {fused}");
    }
}

fn functions_are_close(count: u32) {
    for op in [Op::Exp, Op::Log, Op::Tanh, Op::Logistic, Op::Erf, Op::Sin, Op::Cos] {
        for ty in [Type::F32, Type::F64] {
            let expanded = Expanded::new(op, ty, None);
            for x in special(ty).chain(samples(ty, count, 1)) {
                let huge = x.to_f64().is_finite() && x.to_f64().abs() > 2_f64.powi(27);
                if huge && ty == Type::F64 && matches!(op, Op::Sin | Op::Cos) {
                    assert!(expanded.at([x, x], true).to_f64().abs() <= 1.0, "{op}({x})");
                } else {
                    assert_close(op, &expanded, [x, x], 4.0);
                }
            }
        }
    }
}

#[test]
fn functions_are_within_four_units() {
    functions_are_close(20_000);
}

#[test]
#[ignore = "takes half a minute"]
fn functions_are_within_four_units_at_many_more_points() {
    functions_are_close(1_000_000);
}

#[test]
fn limits_are_exact() {
    for op in [Op::Exp, Op::Log, Op::Tanh, Op::Logistic, Op::Erf] {
        for ty in [Type::F32, Type::F64] {
            let expanded = Expanded::new(op, ty, None);
            for x in [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY] {
                assert_close(op, &expanded, [Scalar::from_f64(ty, x); 2], 0.0);
            }
        }
    }
}

#[test]
fn powers_are_close() {
    for ty in [Type::F32, Type::F64] {
        let expanded = Expanded::new(Op::Pow, ty, None);
        let pairs = special(ty).flat_map(|x| special(ty).map(move |y| (x, y)));
        for (x, y) in pairs.chain(samples(ty, 10_000, 1).zip(samples(ty, 10_000, 2))) {
            let logarithm = if ty == Type::F64 { (y.to_f64() * x.to_f64().abs().ln()).abs().min(750.0) } else { 0.0 };
            assert_close(Op::Pow, &expanded, [x, y], 4.0 + 3.0 * logarithm);
        }
        for exponent in [3.0, 4.0, -2.0, -0.5] {
            let expanded = Expanded::new(Op::Pow, ty, Some(exponent));
            for x in special(ty).chain(samples(ty, 2000, 3)) {
                assert_close(Op::Pow, &expanded, [x, Scalar::from_f64(ty, exponent)], 4.0);
            }
        }
    }
}

#[test]
fn epilogues_stay_short() {
    for (op, most) in [(Op::Exp, 17), (Op::Tanh, 17), (Op::Logistic, 15), (Op::Erf, 25)] {
        let Expanded(Kernel { nodes, .. }) = Expanded::new(op, Type::F32, None);
        let costs = |node: &_| matches!(nodes[*node], Def::Apply(op, _) if !matches!(op, Op::Bitcast(_) | Op::Neg));
        let count = nodes.iter().filter(costs).count();
        assert!(count <= most, "{op} takes {count} operations");
    }
}
