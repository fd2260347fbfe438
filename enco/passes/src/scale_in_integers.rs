//! `scale-in-integers`: where a microcontroller lacks the floats in which integers are scaled and rounded, computes the same
//! bits without them.
//!
//! A function of one byte becomes a table. A rounded sum of integers times constants becomes one in fixed point, which is
//! compared with the floats at every input where either could change. Where they differ, the floats stay.

use coco::expr::{Access, Form, Load, Lookup};
use coco::index::Var;
use coco::{Bag, Eval, Expr, Function, Index, Op, Result, Role, Scalar, Type, rules};
use phase::Context;
use rayon::prelude::*;

use crate::pack_weights::row_major;

/// The most inputs that are compared, over all channels.
const MOST_POINTS: i128 = 1 << 24;

/// The bits after the point that are dropped before rounding, so that what the floats round to a half is one here too.
const NOISE_BITS: i128 = 10;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let (spec, mut count) = (cx.spec().clone(), 0);
    let is_lacking = |ty: Type| spec.is_microcontroller() && (ty == Type::F64 || ty.is_float() && !spec.has_floats());
    let mut body = std::mem::take(&mut function.body);
    for eval in body.iter_mut().flat_map(|instr| instr.evals_mut()).filter(|eval| eval.schedule.is_none()) {
        let old = eval.clone();
        eval.rewrite(&mut |part| {
            let is_rounded =
                matches!(part.form(), Form::Apply(Op::Cast(to), from) if to.is_integer() && is_lacking(from[0].ty()));
            let new = is_rounded.then(|| without_floats(function, &old, &part)).flatten();
            count += usize::from(new.is_some());
            new.unwrap_or(part)
        });
    }
    function.body = body;
    cx.count("integer-scalings", count);
    Ok(count > 0)
}

/// The integers that a float is computed from, and its constants.
#[derive(Default)]
struct Leaves {
    integers: Vec<Expr>,
    constants: Vec<Expr>,
}

impl Leaves {
    /// The value over accumulators: the even ones stand for the integers, and the odd ones for the constants.
    fn take(&mut self, function: &Function, value: &Expr, is_root: bool) -> Option<Expr> {
        let stand_in = |list: &mut Vec<Expr>, odd: usize| {
            let place = list.iter().position(|other| other == value).unwrap_or(list.len());
            list.resize(list.len().max(place + 1), value.clone());
            Some(Expr::acc(2 * place + odd, value.ty()))
        };
        match value.form() {
            Form::Const(_) => Some(value.clone()),
            _ if function.is_constant(value) => stand_in(&mut self.constants, 1),
            _ if value.ty().is_integer() && !is_root => stand_in(&mut self.integers, 0),
            Form::Apply(_, operands) => Some(
                value.with_children(operands.iter().map(|it| self.take(function, it, false)).collect::<Option<_>>()?),
            ),
            _ => None,
        }
    }
}

fn without_floats(function: &mut Function, eval: &Eval, rounded: &Expr) -> Option<Expr> {
    /// It walks the value as a tree.
    const MOST_FLOATS: usize = 24;
    (rounded.parts().into_iter().filter(|part| part.ty().is_float()).count() <= MOST_FLOATS).then_some(())?;
    let mut leaves = Leaves::default();
    let (formula, extents) = (leaves.take(function, rounded, true)?, eval.axes());
    let used = (0..extents.len()).filter(|&axis| leaves.constants.iter().any(|it| it.uses_axis(axis)));
    let axes: Vec<(usize, i64)> = used.map(|axis| Some((axis, extents[axis].fixed()?))).collect::<Option<_>>()?;
    let channels = axes.iter().map(|(_, extent)| i128::from(*extent)).product::<i128>();
    (axes.len() <= 1 && (1..=i128::from(Bag::FEW_ELEMENTS)).contains(&channels)).then_some(())?;
    let data: Vec<Vec<u8>> =
        leaves.constants.iter().map(|it| row_major(function, it, axes.clone())).collect::<Option<_>>()?;
    let in_channel = |channel: usize| {
        formula.rewrite(&mut |part| match *part.form() {
            Form::Acc(n, ty) if n % 2 == 1 => Expr::constant(Scalar::read(ty, &data[n / 2][channel * ty.bytes()..])),
            _ => part,
        })
    };
    let formulas: Vec<Expr> = (0..channels as usize).map(in_channel).collect();
    let limits: Vec<(i128, i128)> = leaves.integers.iter().map(|it| it.limits(&|_| None)).collect();
    if let ([formula], [x], &[(least, most)]) = (&formulas[..], &leaves.integers[..], &limits[..])
        && most - least < 256
    {
        return Some(table(function, formula, x, least));
    }
    let plans = formulas.par_iter().map(|formula| Scaling::of(formula, &limits, MOST_POINTS / channels));
    let plans: Vec<Scaling> = plans.collect::<Option<_>>()?;
    let number = |n: usize| match plans.iter().all(|plan| plan.numbers[n] == plans[0].numbers[n]) {
        true => whole(plans[0].numbers[n]),
        false => {
            let access = list(
                function,
                plans.iter().map(|plan| Scalar::from_int(Type::I64, plan.numbers[n])),
                Index::axis(axes[0].0),
            );
            function.load(access.object, access.indices)
        }
    };
    let numbers: Vec<Expr> = (0..plans[0].numbers.len()).map(number).collect();
    Some(rules::simplify(&fixed_point(&leaves.integers, &numbers, plans[0].is_to_even).cast(rounded.ty())))
}

/// An element of a new constant.
fn list(function: &mut Function, values: impl Iterator<Item = Scalar>, index: Index) -> Access {
    let values: Vec<Scalar> = values.collect();
    let (ty, count) = (values[0].ty(), values.len() as i64);
    let data = Vec::from_iter(values.iter().flat_map(|value| value.bits().to_le_bytes().into_iter().take(ty.bytes())));
    let bag = function.add_bag(Bag::new(ty, vec![count.into()], Role::Constant(data.into())));
    Access { object: function.add_whole(bag), indices: vec![index] }
}

fn table(function: &mut Function, formula: &Expr, x: &Expr, least: i128) -> Expr {
    let (value, key) =
        (evaluator(formula), (x.clone() - Expr::constant(Scalar::from_int(x.ty(), least))).cast(Type::U8));
    let access =
        list(function, (least..least + 256).map(|x| value(&|ty, _| Scalar::from_int(ty, x))), Var::Lookup(0).into());
    let lookups = vec![Lookup { value: key.cast(Type::I64), extent: 256.into() }];
    Load { access, guards: Vec::new(), fill: Scalar::zero(formula.ty()), lookups }.into()
}

/// Gives an accumulator's value, from its type and the number of its leaf.
type Inputs<'a> = &'a dyn Fn(Type, usize) -> Scalar;

/// For an expression that has no loads or indices.
fn evaluator(expr: &Expr) -> impl Fn(Inputs) -> Scalar {
    let parts = expr.parts();
    let place = |operand: &Expr| parts.iter().position(|part| *part == operand).expect("it is a part");
    let places: Vec<Vec<usize>> = parts.iter().map(|part| part.children().into_iter().map(place).collect()).collect();
    move |inputs| {
        let mut values: Vec<Scalar> = Vec::with_capacity(parts.len());
        for (part, places) in parts.iter().zip(&places) {
            values.push(match *part.form() {
                Form::Apply(op, _) => op.apply(&[0, 1, 2].map(|n| values[places[n % places.len()]])[..places.len()]),
                Form::Acc(n, ty) => inputs(ty, n / 2),
                _ => part.as_const().expect("all else is a number"),
            });
        }
        values[parts.len() - 1]
    }
}

/// The factor of each of so many integers and then the constant term, if the float is their sum.
fn affine(value: &Expr, count: usize) -> Option<Vec<f64>> {
    let single = |place: usize, factor: f64| Some((0..=count).map(|n| if n == place { factor } else { 0.0 }).collect());
    let each = |a: &Expr, change: &dyn Fn(usize, f64) -> f64| {
        Some(affine(a, count)?.into_iter().enumerate().map(|(n, factor)| change(n, factor)).collect())
    };
    let number = |b: &Expr| affine(b, count).filter(|b| b[..count].iter().all(|&it| it == 0.0)).map(|b| b[count]);
    match value.form() {
        Form::Const(constant) => single(count, constant.to_f64()),
        Form::Acc(n, _) => single(n / 2, 1.0),
        Form::Apply(op, operands) => match (op, &operands[..]) {
            (Op::Cast(to), [a]) if to.is_float() => affine(a, count),
            (Op::Add, [a, b]) => affine(b, count).and_then(|b| each(a, &|n, a| a + b[n])),
            (Op::Mul, [a, b]) => number(b).and_then(|b| each(a, &|_, a| a * b)),
            (Op::Div, [a, b]) => number(b).and_then(|b| each(a, &|_, a| a / b)),
            _ => None,
        },
        _ => None,
    }
}

fn whole(number: i128) -> Expr {
    Expr::constant(Scalar::from_int(Type::I64, number))
}

/// One channel's sum in fixed point.
struct Scaling {
    /// As [`fixed_point`] takes them.
    numbers: Vec<i128>,
    is_to_even: bool,
}

/// The numbers are: for each integer its two limits, and its factor's high part and 31 more bits; and then the constant
/// term, the bits after the point, the zero point and the result's limits.
fn fixed_point(integers: &[Expr], numbers: &[Expr], is_to_even: bool) -> Expr {
    let apply = |op: Op, a: &Expr, b: &Expr| Expr::apply(op, [a.clone(), b.clone()]);
    let clamp = |x: &Expr, low: &Expr, high: &Expr| apply(Op::Min, &apply(Op::Max, x, low), high);
    let (terms, [constant, bits, zero, low, high]) = numbers.split_last_chunk().expect("they are all there");
    let add = |sum: Expr, (x, term): (&Expr, &[Expr])| {
        let x = clamp(&x.clone().cast(Type::I64), &term[0], &term[1]);
        sum + apply(Op::Mul, &x, &term[2]) + apply(Op::Shr, &apply(Op::Mul, &x, &term[3]), &whole(31))
    };
    let sum = integers.iter().zip(terms.chunks(4)).fold(constant.clone() + whole(1 << (NOISE_BITS - 1)), add);
    let (sum, bits) = (apply(Op::Shr, &sum, &whole(NOISE_BITS)), bits.clone() - whole(NOISE_BITS));
    // Just under a half, and the rest of it where a half goes up.
    let under = apply(Op::Shl, &whole(1), &(bits.clone() - whole(1))) - whole(1);
    let rest = match is_to_even {
        true => apply(Op::And, &apply(Op::Shr, &sum, &bits), &whole(1)),
        false => apply(Op::Shr, &sum, &whole(63)) + whole(1),
    };
    clamp(&(apply(Op::Shr, &(sum + under + rest), &bits) + zero.clone()), low, high)
}

impl Scaling {
    /// `None` unless it gives what the formula does, for integers within these limits. It compares at most `budget` inputs.
    fn of(formula: &Expr, limits: &[(i128, i128)], budget: i128) -> Option<Scaling> {
        let parts = formula.parts();
        let sum = parts.iter().rev().filter(|part| part.ty().is_float() && part.uses_acc());
        let (sum, mut factors) = sum.into_iter().find_map(|&sum| Some((sum, affine(sum, limits.len())?)))?;
        (factors.iter().all(|factor| factor.abs() < f64::from(1 << 20))).then_some(())?;
        let constant = factors.pop()?;

        // What follows the sum is taken to round it, add a zero point and clamp.
        let end = with_stand_in(formula, sum);
        let end = evaluator(&end);
        let after = |steps: i128| end(&|ty, _| Scalar::from_f64(ty, steps as f64)).to_int();
        let (low, high, mut first) = (after(-1 << 20), after(1 << 20), -1 << 20);
        (0..21).rev().for_each(|bit| first += i128::from(after(first + (1 << bit)) == low) << bit);
        let zero = low - first;

        let (mut limits, mut points) = (limits.to_vec(), vec![Vec::new()]);
        if let ([(least, most)], &[factor @ (0.0..)]) = (&mut limits[..], &factors[..]) {
            let inverse = |result: i128| (((result - zero) as f64 - 0.5 - constant) / factor) as i64 as i128;
            ((high - low) * 3 < budget).then_some(())?;
            let near = (low..=high + 1).flat_map(|result| [-1, 0, 1].map(|step| inverse(result) + step));
            points = near.chain([*least, *most]).map(|x| vec![x.clamp(*least, *most)]).collect();
            (*least, *most) = ((inverse(low) - 1).clamp(*least, *most), (inverse(high + 1) + 1).clamp(*least, *most));
        } else {
            for &(least, most) in &limits {
                (points.len() as i128 * (most - least + 1) <= budget).then_some(())?;
                points = points.iter().flat_map(|point| (least..=most).map(|x| [point, &[x][..]].concat())).collect();
            }
        }
        let reach = |(factor, (least, most)): (&f64, &(i128, i128))| factor.abs() * (*most).max(-least).max(1) as f64;
        let reach = factors.iter().zip(&limits).map(reach).sum::<f64>() + constant.abs() + 1.0;
        let bits = 61 - reach.log2().ceil() as i32;
        (bits > 2 * NOISE_BITS as i32 && limits.iter().all(|&(least, most)| Type::I32.holds((least, most))))
            .then_some(())?;
        let term = |(factor, &(least, most)): (&f64, &(i128, i128))| {
            let fixed = (factor * 2_f64.powi(bits + 31)) as i128;
            [least, most, fixed >> 31, fixed & ((1 << 31) - 1)]
        };
        let ends = [(constant * 2_f64.powi(bits)) as i128, bits.into(), zero, low, high];
        let numbers: Vec<i128> = factors.iter().zip(&limits).flat_map(term).chain(ends).collect();
        let is_to_even = parts.iter().any(|part| matches!(part.form(), Form::Apply(Op::Round, _)));

        let integers = Vec::from_iter((0..limits.len()).map(|n| Expr::acc(2 * n, Type::I64)));
        let fixed = fixed_point(&integers, &Vec::from_iter(numbers.iter().copied().map(whole)), is_to_even);
        let both = [evaluator(formula), evaluator(&fixed)];
        let agree = |point: &Vec<i128>| {
            let [old, new] = both.each_ref().map(|value| value(&|ty, n| Scalar::from_int(ty, point[n])).to_int());
            old == new
        };
        // Between the points both are constant, if the floats only round and clamp.
        let is_plain = |part: &Expr| {
            use Op::*;
            !matches!(part.form(), Form::Apply(op, _) if !matches!(op, Cast(_) | Add | Min | Max | Round | Lt | Select))
        };
        (with_stand_in(formula, sum).parts().into_iter().all(is_plain) && points.iter().all(agree))
            .then_some(Scaling { numbers, is_to_even })
    }
}

/// The formula with the first accumulator in place of one of its parts.
fn with_stand_in(formula: &Expr, part: &Expr) -> Expr {
    formula.rewrite(&mut |other| if other == *part { Expr::acc(0, part.ty()) } else { other })
}
