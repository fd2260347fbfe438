//! `narrow-products`: brings each sum of quantised data times constant weights into the form that the processor's dot
//! product takes: a plain load of the backend's type, times weights of 8 or 16 bits.
//!
//! The data's bag is retyped if possible, and otherwise copied. Zero points are hoisted out of the reduction, by
//! `sum((x - a) * (w - b)) = sum(x * w) - a * sum(w) - b * sum(x - a)`; `fold-constants` computes the sums of weights.
//! A depthwise window keeps its zero points, and multiplies in 16 bits. A microcontroller has no room for the code of
//! borders, so there all padding is explicit, and a window's data is treated as a contraction's.

mod blocks;
pub(crate) mod short_sums;
mod staging;
mod weights;

use coco::spec::Spec;
use coco::{Accumulator, Backend, Bag, Eval, Expr, Function, Index, Instr, Result, Role, Type, Uses, Work, rules};
use phase::Context;
use rayon::prelude::*;

use crate::CachedUses;
use crate::retype::{Retyping, shuffle_component};
use crate::zero_point::WithZeroPoint;

/// The factors of a sum of products.
struct Product {
    data: WithZeroPoint,
    weights: Expr,
    /// Whether each element of the data is reused for several output channels, unlike in a depthwise window.
    is_contraction: bool,
    /// Whether its padding must be explicit.
    is_padded: bool,
}

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend) -> Result<bool> {
    let (uses, wanted) = (cx.analysis::<CachedUses>(function)?, backend.integer_factor(cx.spec()));
    let spec = cx.spec().clone();
    let factor = |instr: &Instr| {
        let Work::Eval(eval) = &instr.work else { return None };
        let product =
            Product::of(function, eval, &spec).filter(|it| it.is_contraction && it.data.stored.ty().bits() == 8)?;
        let weights = weights::narrowest(function, eval, &product.weights, false)?;
        short_sums::allowed(function, eval, &weights.stored).then_some(Type::U8)
    };
    let has_short_sums = backend.has_short_sums(cx.spec());
    let factors: Vec<Type> =
        function.body.par_iter().map(|it| has_short_sums.then(|| factor(it)).flatten().unwrap_or(wanted)).collect();
    // Contractions go last, so that their choice of type stands: they gain most.
    let mut retyped = 0;
    for contractions in [false, true] {
        let positions = factors.iter().enumerate();
        retyped += positions
            .filter_map(|(at, &factor)| retype_data(function, &uses, at, contractions, (factor, &spec)))
            .count();
    }
    let mut narrowed = 0;
    for (mut instr, factor) in std::mem::take(&mut function.body).into_iter().zip(factors) {
        let mut before = Vec::new();
        if let Work::Eval(eval) = &mut instr.work
            && let Some(new) = narrow(function, eval, (factor, &spec), &mut before)
                .or_else(|| blocks::narrow(function, eval, wanted, &mut before))
                .filter(|new| new != eval)
        {
            (*eval, narrowed) = (new, narrowed + 1);
        }
        let before = before.into_iter().map(|eval| Instr { work: Work::Eval(eval), nodes: instr.nodes.clone() });
        function.body.extend(before);
        function.body.push(instr);
    }
    cx.count("narrowed-products", narrowed);
    Ok(retyped + narrowed > 0)
}

impl Product {
    fn of(function: &Function, eval: &Eval, spec: &Spec) -> Option<Product> {
        let [a, b] = eval.factors().filter(|[a, _]| a.ty() == Type::I32 && eval.schedule.is_none())?;
        let (data, weights) =
            if function.is_constant(a) { (WithZeroPoint::split(b), a) } else { (WithZeroPoint::split(a), b) };
        let load =
            data.stored.as_load().filter(|load| load.lookups.is_empty() && !function.is_constant(&data.stored))?;
        let outputs = eval.extents.len();
        (function.is_constant(weights) && eval.is_reduction_invariant(&data.zero)).then_some(())?;
        let shared = |axis: usize| {
            let stride = function.offset(&load.access).stride(coco::index::Var::Axis(axis));
            weights.uses_axis(axis) && stride.is_none_or(|stride| stride.is(0))
        };
        let deep =
            |axis: usize| !eval.axes()[axis].is(1) && load.guards.iter().all(|guard| !guard.index.uses_axis(axis));
        let own = (0..outputs).any(|axis| weights.uses_axis(axis) && data.stored.uses_axis(axis));
        let is_contraction = (0..outputs).any(shared) && (!own || (outputs..eval.axes().len()).any(deep));
        let is_padded = spec.is_microcontroller() || is_contraction && spec.has_matrix_unit();
        Some(Product { is_contraction, is_padded, weights: weights.clone(), data })
    }

    /// The best type and offset for storing data within these limits. `None` if it needs over 16 bits, or gains
    /// nothing.
    fn storage(&self, limits: (i128, i128), wanted: Type) -> Option<Retyping> {
        let zero = self.data.zero.as_const().map(|zero| zero.to_int());
        let bytes = self.data.stored.ty().bits() == 8;
        let byte = |to: Type| Retyping { to, offset: to.limits().0 - limits.0 };
        let without_zero_point = |to: Type| {
            zero.map(|zero| Retyping { to, offset: -zero })
                .filter(|_| zero.is_some_and(|zero| to.holds((limits.0 - zero, limits.1 - zero))))
        };
        match () {
            _ if !self.is_contraction && !self.is_padded => without_zero_point(Type::U8).filter(|_| bytes),
            _ if bytes && wanted.bits() == 8 => Some(byte(wanted)),
            _ => without_zero_point(Type::I16)
                .or(Type::I16.holds(limits).then_some(Retyping { to: Type::I16, offset: 0 })),
        }
    }
}

/// Retypes the bag that the instruction's product reads, if another type is better and all of the bag's users allow it.
fn retype_data(
    function: &mut Function,
    uses: &Uses,
    position: usize,
    contractions: bool,
    (wanted, spec): (Type, &Spec),
) -> Option<()> {
    let Work::Eval(eval) = &function.body[position].work else { return None };
    let product = Product::of(function, eval, spec).filter(|product| product.is_contraction == contractions)?;
    let (old, object) = (product.data.stored.ty(), product.data.stored.as_load()?.access.object);
    let bags = shuffle_component(function, uses, function[object].bag)?;
    let writers = bags.iter().flat_map(|&bag| uses.writers(bag)).flat_map(|&writer| function.body[writer].evals());
    let written = writers.map(|writer| writer.value.limits(&|_| None)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let limits = if old.bits() == 8 { old.limits() } else { written };
    product.storage(limits, wanted).filter(|new| new.to != old && old.bits() <= 32)?.apply(function, uses, &bags)
}

/// The Eval in its narrow form. Evals that must run before it are pushed to `before`.
fn narrow(function: &mut Function, eval: &Eval, (wanted, spec): (Type, &Spec), before: &mut Vec<Eval>) -> Option<Eval> {
    let product = Product::of(function, eval, spec)?;
    let (is_contraction, is_padded) = (product.is_contraction, product.is_padded);
    let storage = product.storage(product.data.stored.ty().limits(), wanted).filter(|_| is_contraction || is_padded);
    // Otherwise weights of 8 bits are widened to take up their zero point.
    let keeps_bytes = spec.optimises_size() && !spec.unpacks_weights();
    let bytes = is_contraction && storage.is_some_and(|storage| storage.to.bits() == 8 || keeps_bytes);
    let weights = weights::narrowest(function, eval, &product.weights, bytes)?;
    let (mut init, mut data) = (eval.accumulators[0].init.clone(), product.data);
    let is_zero = |value: &Expr| value.as_const().is_some_and(|value| value.bits() == 0);
    let narrow = weights.stored.clone().cast(Type::I32);
    let mut factor = data.expr();
    if let Some(storage) = storage {
        let storage =
            if weights.stored.ty() == Type::I8 || is_padded { storage } else { Retyping { to: Type::I16, offset: 0 } };
        data = staging::staged(function, eval, &data, (storage, is_padded), before).unwrap_or(data);
        factor = data.stored.clone().cast(Type::I32);
        if !is_zero(&data.zero) {
            init = init - data.zero.clone() * total(function, eval, eval.extents.len(), &narrow, |sum| sum, before);
        }
        if !is_zero(&weights.zero) {
            init = init - weights.zero * total(function, eval, eval.extents.len(), &data.expr(), |sum| sum, before);
        }
    }
    let accumulator = Accumulator { init: rules::simplify(&init), update: Expr::acc(0, Type::I32) + factor * narrow };
    Some(Eval { accumulators: vec![accumulator], ..eval.clone() })
}

/// Pushes an Eval that sums `term` over `eval`'s axes from `first` on, for only those before that `term` uses, and
/// gives the sum to `finish`. Returns a load of the result.
fn total(
    function: &mut Function,
    eval: &Eval,
    first: usize,
    term: &Expr,
    finish: impl FnOnce(Expr) -> Expr,
    before: &mut Vec<Eval>,
) -> Expr {
    let (extents, sum) = (eval.axes(), Expr::acc(0, Type::I32));
    let (used, value) = (Vec::from_iter((0..first).filter(|&axis| term.uses_axis(axis))), finish(sum.clone()));
    let shape = used.iter().map(|&axis| extents[axis].clone()).collect();
    let bag = function.add_bag(Bag::new(value.ty(), shape, Role::Temporary));
    let mut axes = vec![Index::ZERO; first];
    used.iter().enumerate().for_each(|(new, &old)| axes[old] = Index::axis(new));
    axes.extend((0..extents.len() - first).map(|n| Index::axis(used.len() + n)));
    let (object, update) = (function.add_whole(bag), sum + term.map_indices(&|index| index.at(&axes)));
    let accumulator = Accumulator { init: Expr::number(Type::I32, 0.0), update };
    before.push(Eval::new(function, object, value).reducing(extents[first..].to_vec(), vec![accumulator]));
    function.load(object, used.into_iter().map(Index::axis).collect())
}
