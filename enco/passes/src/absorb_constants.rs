//! `absorb-constants`: where an epilogue starts by scaling and shifting a sum by constants, folds the scale into the
//! weights and the shift into the accumulator's initial value. Biases and batch normalisation then cost nothing at run
//! time, because `pack-weights` precomputes the scaled weights. Weights that stay narrow give up their scale instead.

use coco::expr::Form;
use coco::{Accumulator, Eval, Expr, Function, Op, Result};
use phase::Context;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let mut absorbed = 0;
    for position in 0..function.body.len() {
        for n in 0..function.body[position].evals().len() {
            while let Some(eval) =
                [absorb, release].iter().find_map(|it| it(function, &function.body[position].evals()[n]))
            {
                function.body[position].evals_mut()[n] = eval;
                absorbed += 1;
            }
        }
    }
    cx.count("absorbed-constants", absorbed);
    Ok(absorbed > 0)
}

/// Absorbs the first operation of the epilogue.
fn absorb(function: &Function, eval: &Eval) -> Option<Eval> {
    let (Op::Add, term) = eval.fold()? else { return None };
    eval.lookups.is_empty().then_some(())?;
    let (acc, init) = (Expr::acc(0, term.ty()), eval.accumulators[0].init.clone());
    let users: Vec<&Expr> = eval.value.parts().into_iter().filter(|part| part.children().contains(&&acc)).collect();
    let [user] = users[..] else { return None };
    let Form::Apply(op, operands) = user.form() else { return None };
    let constant = match (op, &operands[..]) {
        (Op::Add | Op::Mul, [a, b]) if *b == acc => a.clone(),
        (Op::Add | Op::Mul | Op::Sub, [a, b]) if *a == acc => b.clone(),
        _ => return None,
    };
    (function.is_constant(&constant) && function.is_constant(&init)).then_some(())?;
    // Integer weights stay narrow.
    (term.ty().is_float() || *op != Op::Mul).then_some(())?;
    let term = if *op == Op::Mul { scaled(function, eval, term, &constant)? } else { term.clone() };
    let accumulator = Accumulator { init: Expr::apply(*op, [init, constant]), update: acc.clone() + term };
    // Replace only the first match: an outer operation may equal `user` once its operand is rewritten.
    let mut done = false;
    let value = eval.value.rewrite(&mut |part| {
        if part == *user && !std::mem::replace(&mut done, true) { acc.clone() } else { part }
    });
    Some(Eval { accumulators: vec![accumulator], value, ..eval.clone() })
}

/// The product with its constant factor scaled, unless that would make the factor depend on more axes.
fn scaled(function: &Function, eval: &Eval, term: &Expr, scale: &Expr) -> Option<Expr> {
    let Form::Apply(Op::Mul, factors) = term.form() else { return None };
    let weights = factors.iter().position(|factor| function.is_constant(factor))?;
    let covered = (0..eval.extents.len()).all(|axis| !scale.uses_axis(axis) || factors[weights].uses_axis(axis));
    let scaled = factors[weights].clone() * scale.clone();
    (covered && function.is_packable(&scaled)).then(|| factors[1 - weights].clone() * scaled)
}

/// Moves the scale of weights that a kernel widens to the epilogue, if it is the same for the whole sum.
fn release(function: &Function, eval: &Eval) -> Option<Eval> {
    let [a, b] = eval.factors().filter(|[a, _]| a.ty().is_float() && eval.lookups.is_empty())?;
    let (data, weights) = if function.is_constant(a) { (b, a) } else { (a, b) };
    let Form::Apply(Op::Mul, parts) = weights.form() else { return None };
    (function.is_constant(weights) && !function.is_packable(weights)).then_some(())?;
    let scale = parts.iter().rposition(|part| eval.is_reduction_invariant(part))?;
    let (acc, init) = (Expr::acc(0, a.ty()), &eval.accumulators[0].init);
    let sum = acc.clone() * parts[scale].clone() + init.clone();
    let value = eval.value.rewrite(&mut |part| if part == acc { sum.clone() } else { part });
    let update = acc + data.clone() * parts[1 - scale].clone();
    Some(Eval { accumulators: vec![Accumulator { init: Expr::number(a.ty(), 0.0), update }], value, ..eval.clone() })
}
