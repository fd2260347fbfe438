//! Instructions: what moves and computes the elements of bags.

use crate::expr::{Access, Form, Load, Lookup};
use crate::index::{Var, map};
use crate::schedule::Schedule;
use crate::{BagId, Control, Expr, Function, Group, Index, ObjectId, Op, Ranges, Shuffle, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Instr {
    pub work: Work,
    /// The nodes of the model that it comes from, each as `Operator name`.
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// Moves one object into another of the same shape and type, in another bag.
    Copy {
        from: ObjectId,
        into: ObjectId,
    },
    Shuffle(Shuffle),
    Eval(Eval),
    Group(Group),
    /// An Eval whose points run one at a time, row-major. It writes a variable or state, and may read what its earlier
    /// points stored and store to an element again. Scatters, scans, sorts and compactions are made of it.
    Ordered(Eval),
    Control(Control),
}

/// One running value of a reduction. All of an Eval's accumulators are updated at once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Accumulator {
    /// In terms of the output axes.
    pub init: Expr,
    pub update: Expr,
}

/// A map-reduce. For each point of `extents` it runs the reduction, then stores `value`.
///
/// Its axes are those of `extents`, then those of `reduction`. No two points store to one element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Eval {
    pub extents: Vec<Index>,
    /// Run row-major, though a sum may be reordered. There is none without accumulators.
    pub reduction: Vec<Index>,
    pub accumulators: Vec<Accumulator>,
    /// The epilogue, in terms of the output axes and the accumulators.
    pub value: Expr,
    pub store: Access,
    /// The values of `Var::Lookup` in the store's indices. Only an ordered Eval has any.
    pub lookups: Vec<Lookup>,
    /// It runs only if this holds, which no axis may change. Only an Eval of a Group has one.
    pub condition: Option<Expr>,
    pub schedule: Option<Schedule>,
}

/// A sum whose terms are `(cast.f32(a * b) - offset) * scale`, for integers `a` and `b`, where the offset and the scale
/// do not change along the last axis. The products of such a *block* can be summed as `I32` first.
#[derive(Clone)]
pub struct BlockSum<'a> {
    pub factors: [&'a Expr; 2],
    pub offset: Option<&'a Expr>,
    pub scale: &'a Expr,
    /// The steps of a block.
    pub size: i64,
}

impl Eval {
    /// Computes each element of `output`, whose axes are the Eval's, without a reduction.
    pub fn new(function: &Function, output: ObjectId, value: Expr) -> Eval {
        let extents = function[output].shape.clone();
        let store = Access { object: output, indices: map::identity(extents.len()) };
        Eval {
            extents,
            reduction: Vec::new(),
            accumulators: Vec::new(),
            value,
            store,
            lookups: Vec::new(),
            condition: None,
            schedule: None,
        }
    }

    pub fn reducing(self, reduction: Vec<Index>, accumulators: Vec<Accumulator>) -> Eval {
        Eval { reduction, accumulators, ..self }
    }

    /// The extents of all the axes.
    pub fn axes(&self) -> Vec<Index> {
        [&self.extents[..], &self.reduction].concat()
    }

    pub fn ranges(&self, outer: &Ranges) -> Ranges {
        outer.with_axes(&self.axes())
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.accumulators
            .iter()
            .flat_map(|each| [&each.init, &each.update])
            .chain([&self.value])
            .chain(self.lookups.iter().map(|lookup| &lookup.value))
            .chain(&self.condition)
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.accumulators
            .iter_mut()
            .flat_map(|each| [&mut each.init, &mut each.update])
            .chain([&mut self.value])
            .chain(self.lookups.iter_mut().map(|lookup| &mut lookup.value))
            .chain(&mut self.condition)
    }

    /// Every index that it depends on, with those of its objects.
    pub fn indices(&self, function: &Function) -> Vec<Index> {
        let own = Expr::parts_of(self.exprs()).into_iter().flat_map(Expr::own_indices);
        let own = own.chain(self.lookups.iter().map(|lookup| &lookup.extent)).cloned();
        self.accesses().flat_map(|access| function.coordinates(access)).chain(self.axes()).chain(own).collect()
    }

    /// The distinct loads.
    pub fn loads(&self) -> Vec<&Load> {
        Expr::parts_of(self.exprs()).into_iter().filter_map(Expr::as_load).collect()
    }

    /// The accesses of the distinct loads, and then the store.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.loads().into_iter().map(|load| &load.access).chain([&self.store])
    }

    /// The distinct loads that run at every step of the reduction.
    pub fn update_loads(&self) -> Vec<&Load> {
        Expr::parts_of(self.accumulators.iter().map(|each| &each.update))
            .into_iter()
            .filter_map(Expr::as_load)
            .collect()
    }

    /// `(op, term)`, if there is one accumulator, its update is `op(acc, term)`, and `op` is associative and
    /// commutative.
    pub fn fold(&self) -> Option<(Op, &Expr)> {
        let [Accumulator { update, .. }] = &self.accumulators[..] else { return None };
        let Form::Apply(op, operands) = update.form() else { return None };
        op.identity(update.ty())?;
        let acc = operands.iter().position(|operand| matches!(operand.form(), Form::Acc(..)))?;
        Some((*op, &operands[1 - acc])).filter(|(_, term)| !term.uses_acc())
    }

    /// The two factors of each term, where the reduction is a sum of products.
    pub fn factors(&self) -> Option<[&Expr; 2]> {
        let (Op::Add, term) = self.fold()? else { return None };
        if let Form::Apply(Op::Mul, factors) = term.form() { Some([&factors[0], &factors[1]]) } else { None }
    }

    pub fn block_sum(&self) -> Option<BlockSum<'_>> {
        let ([scaled, scale], size) = (self.factors()?, self.reduction.last()?.fixed()?);
        let (wide, offset) = match scaled.form() {
            Form::Apply(Op::Sub, sides) => (&sides[0], Some(&sides[1])),
            _ => (scaled, None),
        };
        let Form::Apply(Op::Cast(Type::F32), product) = wide.form() else { return None };
        let (Form::Apply(Op::Mul, factors), Type::I32) = (product[0].form(), product[0].ty()) else { return None };
        let greatest = factors.iter().map(|it| it.limits(&|_| None)).map(|(least, most)| most.max(-least));
        let is_exact = greatest.product::<i128>() * i128::from(size) <= i32::MAX.into();
        let is_steady = offset.iter().chain([&scale]).all(|it| !it.uses_axis(self.axes().len() - 1));
        (is_exact && is_steady && size > 0).then(|| BlockSum {
            factors: [&factors[0], &factors[1]],
            offset,
            scale,
            size,
        })
    }

    /// Whether it is like a matrix product: a sum of products in which each factor has an output axis that the other
    /// lacks.
    pub fn is_contraction(&self) -> bool {
        let own = |a: &Expr, b: &Expr| {
            (0..self.extents.len()).any(|axis| !self.extents[axis].is(1) && a.uses_axis(axis) && !b.uses_axis(axis))
        };
        self.factors().is_some_and(|[a, b]| own(a, b) && own(b, a))
    }

    /// Whether it is a rarely taken slow path, which a negated condition marks. It stores the elements that the fast
    /// path skipped, or values that only later fallbacks read.
    pub fn is_fallback(&self) -> bool {
        self.condition.as_ref().is_some_and(|condition| matches!(condition.form(), Form::Apply(Op::Not, _)))
    }

    /// Whether the value uses none of the reduction's axes.
    pub fn is_reduction_invariant(&self, value: &Expr) -> bool {
        (self.extents.len()..self.axes().len()).all(|axis| !value.uses_axis(axis))
    }

    /// Whether no extent depends on an axis.
    pub fn is_rectangular(&self) -> bool {
        self.axes().iter().all(|extent| !extent.any_var(&mut |var| matches!(var, Var::Axis(_))))
    }

    /// Applies [`Expr::rewrite`] to every expression.
    pub fn rewrite(&mut self, replace: &mut impl FnMut(Expr) -> Expr) {
        self.exprs_mut().for_each(|expr| *expr = expr.rewrite(replace));
    }

    /// Replaces the loads for which `replace` gives something.
    pub fn replace_loads(&mut self, mut replace: impl FnMut(&Load) -> Option<Expr>) {
        self.rewrite(&mut |part| part.as_load().and_then(&mut replace).unwrap_or(part));
    }

    /// Changes the access of each load, and then the store.
    pub fn edit_accesses(&mut self, mut edit: impl FnMut(&mut Access)) {
        self.replace_loads(|load| {
            let mut load = load.clone();
            edit(&mut load.access);
            Some(load.into())
        });
        edit(&mut self.store);
    }

    /// The same computation over new axes. `old` gives each present axis in terms of the new ones.
    pub fn with_axes(&self, extents: Vec<Index>, reduction: Vec<Index>, old: &[Index], outer: &Ranges) -> Eval {
        let mut eval = Eval { extents, reduction, schedule: None, ..self.clone() };
        let ranges = eval.ranges(outer);
        let replace = |index: &Index| ranges.simplify(&index.at(old));
        eval.exprs_mut().for_each(|expr| *expr = expr.map_indices(&replace));
        eval.store.indices.iter_mut().for_each(|index| *index = replace(index));
        eval
    }
}

impl Instr {
    /// The Eval, or those of the Group.
    pub fn evals(&self) -> &[Eval] {
        match &self.work {
            Work::Eval(eval) | Work::Ordered(eval) => std::slice::from_ref(eval),
            Work::Group(group) => &group.evals,
            _ => &[],
        }
    }

    /// The Group, or one without tiles that holds the Eval, if there is one.
    pub fn to_group(&self) -> Group {
        match &self.work {
            Work::Group(group) => group.clone(),
            _ => Group::new(Vec::new(), self.evals().to_vec()),
        }
    }

    pub fn evals_mut(&mut self) -> &mut [Eval] {
        match &mut self.work {
            Work::Eval(eval) | Work::Ordered(eval) => std::slice::from_mut(eval),
            Work::Group(group) => &mut group.evals,
            _ => &mut [],
        }
    }

    /// The ranges of the dimensions and, in a Group, of its counters.
    pub fn ranges(&self, function: &Function) -> Ranges {
        let tiles = if let Work::Group(group) = &self.work { group.counters() } else { Vec::new() };
        Ranges { tiles, ..function.ranges() }
    }

    /// Every index that it depends on, with those of its objects and the shapes of its bags.
    pub fn indices(&self, function: &Function) -> Vec<Index> {
        let bags = self.reads(function).into_iter().chain(self.writes(function));
        let mut indices: Vec<Index> = bags.flat_map(|bag| function[bag].shape.clone()).collect();
        match &self.work {
            Work::Copy { from, into } => {
                indices.extend(
                    [&function[*into].shape, &function[*from].map, &function[*into].map].into_iter().flatten().cloned(),
                );
            }
            Work::Shuffle(shuffle) => {
                indices.extend(
                    shuffle
                        .pieces
                        .iter()
                        .flat_map(|piece| [piece.counts(), piece.destination(), piece.source.clone()])
                        .flatten(),
                );
            }
            Work::Group(group) => indices.extend(group.counters()),
            Work::Control(Control::If(index) | Control::Break(index)) => indices.push(index.clone()),
            Work::Control(Control::Require(constraint)) => indices.push(constraint.index.clone()),
            _ => {}
        }
        indices.extend(self.evals().iter().flat_map(|eval| eval.indices(function)));
        indices
    }

    /// The objects that it reads or writes, with repeats.
    pub fn objects(&self) -> Vec<ObjectId> {
        match self.work {
            Work::Copy { from, into } => vec![from, into],
            _ => self.evals().iter().flat_map(Eval::accesses).map(|access| access.object).collect(),
        }
    }

    /// The bags that it reads, sorted and each once.
    pub fn reads(&self, function: &Function) -> Vec<BagId> {
        distinct(match &self.work {
            Work::Copy { from, .. } => vec![function[*from].bag],
            Work::Shuffle(shuffle) => vec![shuffle.from],
            Work::Control(Control::Define { from, .. }) => vec![*from],
            _ => self.evals().iter().flat_map(Eval::loads).map(|load| function[load.access.object].bag).collect(),
        })
    }

    /// The bags that it writes, sorted and each once.
    pub fn writes(&self, function: &Function) -> Vec<BagId> {
        distinct(match &self.work {
            Work::Copy { into, .. } => vec![function[*into].bag],
            Work::Shuffle(shuffle) => vec![shuffle.into],
            _ => self.evals().iter().map(|eval| function[eval.store.object].bag).collect(),
        })
    }
}

fn distinct(mut bags: Vec<BagId>) -> Vec<BagId> {
    bags.sort_unstable();
    bags.dedup();
    bags
}
