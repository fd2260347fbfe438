//! Checks what needs no arithmetic: references, types, ranks, scopes, roles, ports, layouts and placements.

use super::{each_instr, ensure};
use crate::expr::{Access, Form};
use crate::index::Var;
use crate::{
    Bag, BagId, Control, Eval, Expr, Function, Index, Instr, Object, ObjectId, Placement, Result, Role, Shuffle, Type,
    Work,
};
use crate::{Group, Loop, Port};

pub(super) fn check(function: &Function) -> Result<()> {
    let scope = Scope { dims: function.dims.len(), tiles: 0, axes: 0, lookups: 0 };
    let checker = Checker { function, scope };
    for (n, dim) in function.dims.iter().enumerate() {
        ensure!((dim.defined || 0 <= dim.min) && dim.min <= dim.max, "d{n} has no valid extent");
        ensure!(dim.defined || n == 0 || !function.dims[n - 1].defined, "the open d{n} follows a defined dimension");
    }
    scope.check(function.constraints.iter().map(|constraint| &constraint.index))?;
    let constraints = function.constraints.iter().map(|constraint| &constraint.index);
    ensure!(!function.is_data_dependent(constraints), "a constraint on entry uses a defined dimension");
    ensure!(crate::jumps(&function.body).is_some(), "its blocks do not nest");
    for id in function.bag_ids() {
        checker.bag(id).map_err(|error| error.within(format_args!("b{}", id.0)))?;
    }
    checker.ports()?;
    let mut live_ranges: Vec<Option<(usize, usize)>> = vec![None; function.bags.len()];
    each_instr(function, |position, instr| {
        checker.instr(instr)?;
        let writes = instr.writes(function);
        for bag in &writes {
            ensure!(!matches!(function[*bag].role, Role::Input | Role::Constant(_)), "b{} is read-only", bag.0);
        }
        for bag in instr.reads(function).into_iter().chain(writes) {
            let live = live_ranges[bag.0].get_or_insert((position, position));
            live.1 = position;
            let confined = live.0 == position && matches!(instr.work, Work::Group(_));
            ensure!(function[bag].role != Role::Local || confined, "the local b{} is used outside its Group", bag.0);
        }
        Ok(())
    })?;
    let uses = crate::Uses::of(function);
    checker.arena(&function.bag_ids().map(|bag| uses.live_range(function, bag)).collect::<Vec<_>>())
}

/// How many variables of each kind are in scope.
#[derive(Clone, Copy)]
struct Scope {
    dims: usize,
    tiles: usize,
    axes: usize,
    lookups: usize,
}

impl Scope {
    fn check<'a>(self, indices: impl IntoIterator<Item = &'a Index>) -> Result<()> {
        let mut stray = |var| match var {
            Var::Dim(n) => n >= self.dims,
            Var::Tile(n) => n >= self.tiles,
            Var::Axis(n) => n >= self.axes,
            Var::Lookup(n) => n >= self.lookups,
        };
        for index in indices {
            ensure!(!index.any_var(&mut stray), "`{index}` uses a variable that is not in scope");
        }
        Ok(())
    }
}

struct Checker<'a> {
    function: &'a Function,
    /// The open dimensions.
    scope: Scope,
}

impl Checker<'_> {
    fn known_bag(&self, id: BagId) -> Result<&Bag> {
        ensure!(id.0 < self.function.bags.len(), "there is no b{}", id.0);
        Ok(&self.function[id])
    }

    fn bag(&self, id: BagId) -> Result<()> {
        let bag = &self.function[id];
        self.scope.check(&bag.shape)?;
        ensure!(bag.shape.iter().all(|extent| extent.fixed().is_none_or(|n| n >= 0)), "an extent is negative");
        if let Role::Constant(data) | Role::State(data) = &bag.role {
            ensure!(bag.bytes().is(data.len() as i64), "{} bytes are given for {}", data.len(), bag.bytes());
        }
        if let Some(layout) = &bag.layout {
            let mut axes = layout.order.clone();
            axes.sort_unstable();
            ensure!(axes.iter().copied().eq(0..bag.shape.len()), "{:?} is no order of its axes", layout.order);
            let free = matches!(bag.role, Role::Temporary | Role::Local);
            ensure!(free || axes == layout.order, "only temporaries and locals may have a layout");
        }
        let Some(placement) = &bag.placement else { return Ok(()) };
        if let (Role::Local, Placement::Over(other)) = (&bag.role, placement) {
            ensure!(self.known_bag(*other)?.role == Role::Local && *other != id, "it lies over no other local");
            return Ok(());
        }
        if let Placement::Over(other) = placement
            && let (Role::Output, Role::Input) | (Role::Variable, Role::Output | Role::State(_)) =
                (&bag.role, &self.known_bag(*other)?.role)
        {
            ensure!(bag.ty == self.function[*other].ty, "it lies over a bag of another type");
            return Ok(());
        }
        ensure!(bag.role.is_transient(), "only temporaries, locals and variables may be placed");
        let others = match placement {
            Placement::At(offset) => {
                ensure!(offset % Bag::ALIGNMENT as u64 == 0, "its offset {offset} is not aligned");
                &[]
            }
            Placement::Block(_) => &[],
            Placement::Above(others) => &others[..],
            Placement::Over(other) => std::slice::from_ref(other),
        };
        for &other in others {
            ensure!(self.known_bag(other)?.placement.is_some() && other != id, "b{} has no place to go by", other.0);
        }
        Ok(())
    }

    fn ports(&self) -> Result<()> {
        let function = self.function;
        let mut taken = vec![false; function.bags.len()];
        ensure!(function.carries.len() <= function.inputs.len().min(function.outputs.len()), "a carry has no ports");
        let is_carried = |port: &Port| function.carried().any(|(_, [input, _])| input.bag == port.bag);
        for (ports, role) in [(&function.inputs, Role::Input), (&function.outputs, Role::Output)] {
            for port in ports {
                let (bag, name) = (self.known_bag(port.bag)?, &port.name);
                ensure!(bag.role == role, "the bag of port {name:?} has another role");
                ensure!(!std::mem::replace(&mut taken[port.bag.0], true), "port {name:?} shares its bag");
                let bare = |extent: &Index| extent.fixed().is_some() || extent.as_var().is_some();
                let is_given = role == Role::Input && !is_carried(port);
                ensure!(!is_given || bag.shape.iter().all(bare), "input {name:?} has a computed extent");
            }
        }
        for id in function.bag_ids().filter(|id| !taken[id.0]) {
            ensure!(!matches!(function[id].role, Role::Input | Role::Output), "b{} belongs to no port", id.0);
        }
        for n in (0..function.dims.len()).filter(|&n| !function.dims[n].defined) {
            let given = function.inputs.iter().any(|port| function[port.bag].shape.contains(&Index::dim(n)));
            let is_length = function.carries.iter().flat_map(|carry| &carry.growth).any(|growth| growth.length == n);
            ensure!(given || is_length, "no input gives d{n}");
        }
        Ok(())
    }

    /// Checks that temporaries of known offset and size do not overlap while both are live.
    fn arena(&self, live_ranges: &[Option<(usize, usize)>]) -> Result<()> {
        let function = self.function;
        let mut placed = Vec::new();
        for id in function.bag_ids().filter(|&id| function[id].role.is_transient()) {
            let (Some(live), mut base) = (live_ranges[id.0], id) else { continue };
            if let (Role::Local, Some(Placement::Over(_))) = (&function[id].role, &function[id].placement) {
                continue;
            }
            if let Some(Placement::Over(other)) = function[id].placement
                && matches!(function[other].role, Role::Temporary | Role::Variable)
            {
                let dead = live_ranges[other.0].is_none_or(|other| other.1 <= live.0);
                ensure!(dead, "b{} lies over b{}, which is still alive", id.0, other.0);
            }
            let mut steps = 0..function.bags.len();
            while let Some(Placement::Over(other)) = function[base].placement {
                ensure!(steps.next().is_some(), "b{} lies over itself", id.0);
                base = other;
            }
            if let (Some(Placement::At(start)), Some(size @ 1..)) =
                (&function[base].placement, function[id].bytes().fixed())
            {
                placed.push((live, id, *start..start.saturating_add(size as u64)));
            }
        }
        placed.sort_by_key(|(live, ..)| *live);
        for (n, (live, a, here)) in placed.iter().enumerate() {
            for (_, b, there) in placed[n + 1..].iter().take_while(|(other, ..)| other.0 <= live.1) {
                let over = |a: BagId, b: BagId| function[a].placement == Some(Placement::Over(b));
                let apart = here.end <= there.start || there.end <= here.start;
                ensure!(apart || over(*a, *b) || over(*b, *a), "b{} and b{} overlap in the arena", a.0, b.0);
            }
        }
        Ok(())
    }

    fn object(&self, id: ObjectId) -> Result<&Object> {
        ensure!(id.0 < self.function.objects.len(), "there is no o{}", id.0);
        let object = &self.function[id];
        ensure!(object.map.len() == self.known_bag(object.bag)?.shape.len(), "the map of o{} has the wrong rank", id.0);
        self.scope.check(&object.shape)?;
        Scope { axes: object.shape.len(), ..self.scope }.check(&object.map)?;
        Ok(object)
    }

    fn instr(&self, instr: &Instr) -> Result<()> {
        let is_conditional = instr.evals().iter().any(|eval| eval.condition.is_some());
        ensure!(!is_conditional || matches!(instr.work, Work::Group(_)), "it has a condition outside a Group");
        match &instr.work {
            Work::Copy { from, into } => {
                let (from, into) = (self.object(*from)?, self.object(*into)?);
                ensure!(from.shape.len() == into.shape.len(), "it copies {:?} into {:?}", from.shape, into.shape);
                self.movement(from.bag, into.bag)
            }
            Work::Shuffle(shuffle) => self.shuffle(shuffle),
            Work::Eval(eval) => {
                ensure!(eval.lookups.is_empty(), "it looks its store up without being ordered");
                self.eval(eval, self.scope)
            }
            Work::Ordered(eval) => {
                self.eval(eval, self.scope)?;
                ensure!(
                    self.function.bag_of(eval.store.object).role.is_mutable(),
                    "it is ordered, but writes no variable"
                );
                Ok(())
            }
            Work::Control(Control::Define { dims, from }) => {
                let bag = self.known_bag(*from)?;
                let fits = bag.ty == Type::I64
                    && bag.layout.as_ref().is_none_or(|layout| layout.order.is_sorted())
                    && bag.elements().is(dims.len() as i64);
                ensure!(fits, "b{} does not hold one i64 for each dimension", from.0);
                let defined = |&n: &usize| self.function.dims.get(n).is_some_and(|dim| dim.defined);
                ensure!(dims.iter().all(defined), "it defines an open dimension");
                Ok(())
            }
            Work::Control(_) => self.scope.check(&instr.indices(self.function)),
            Work::Group(group) => self.group(group),
        }
    }

    fn group(&self, group: &Group) -> Result<()> {
        let counters = group.counters();
        counters.iter().enumerate().try_for_each(|(tiles, extent)| Scope { tiles, ..self.scope }.check([extent]))?;
        for (number, inner) in group.loops.iter().enumerate() {
            let is_nested = |outer: &Loop| {
                outer.evals.end <= inner.evals.start
                    || outer.evals.start <= inner.evals.start && inner.evals.end <= outer.evals.end
            };
            let is_inside = !inner.evals.is_empty() && inner.evals.end <= group.evals.len();
            ensure!(is_inside && group.loops[..number].iter().all(is_nested), "its loops do not nest");
            let counter = Var::Tile(group.counter(number));
            let mut outside = (0..group.evals.len()).filter(|n| !inner.evals.contains(n));
            let is_used = outside.any(|n| group.evals[n].indices(self.function).iter().any(|it| it.uses(counter)));
            ensure!(!is_used, "{counter} is used outside its loop");
        }
        group.evals.iter().try_for_each(|eval| self.eval(eval, Scope { tiles: counters.len(), ..self.scope }))
    }

    fn movement(&self, from: BagId, into: BagId) -> Result<()> {
        let (from_ty, into_ty) = (self.known_bag(from)?.ty, self.known_bag(into)?.ty);
        ensure!(from != into, "it moves b{} into itself", from.0);
        ensure!(from_ty == into_ty, "it moves {from_ty} into {into_ty}");
        Ok(())
    }

    fn shuffle(&self, shuffle: &Shuffle) -> Result<()> {
        self.movement(shuffle.from, shuffle.into)?;
        let (from, into) = (&self.function[shuffle.from], &self.function[shuffle.into]);
        ensure!(from.shape == shuffle.from_shape && into.shape == shuffle.into_shape, "its shapes are not its bags'");
        for piece in &shuffle.pieces {
            let ranks = piece.spans.len() == into.shape.len() && piece.source.len() == from.shape.len();
            ensure!(ranks, "a piece has the wrong rank");
            ensure!(piece.spans.iter().all(|span| span.step > 0), "a step is not positive");
            self.scope.check(piece.spans.iter().flat_map(|span| [&span.start, &span.count]))?;
            Scope { axes: piece.spans.len(), ..self.scope }.check(&piece.source)?;
        }
        Ok(())
    }

    fn eval(&self, eval: &Eval, outer: Scope) -> Result<()> {
        let extents = eval.extents.iter().chain(&eval.reduction);
        extents.enumerate().try_for_each(|(axes, extent)| Scope { axes, ..outer }.check([extent]))?;
        ensure!(eval.reduction.is_empty() || !eval.accumulators.is_empty(), "it reduces without an accumulator");
        let outside = Scope { axes: eval.extents.len(), ..outer };
        let inside = Scope { axes: outside.axes + eval.reduction.len(), ..outer };
        let types: Vec<Type> = eval.accumulators.iter().map(|each| each.init.ty()).collect();
        for (n, each) in eval.accumulators.iter().enumerate() {
            ensure!(each.update.ty() == types[n], "acc{n} starts as {} and becomes {}", types[n], each.update.ty());
            self.expr(&each.init, outside, &[])?;
            self.expr(&each.update, inside, &types)?;
        }
        if let Some(condition) = &eval.condition {
            ensure!(condition.ty() == Type::Bool, "its condition has type {}", condition.ty());
            self.expr(condition, outer, &[])?;
        }
        self.expr(&eval.value, outside, &types)?;
        self.access(&eval.store, eval.value.ty())?;
        Scope { lookups: eval.lookups.len(), ..outside }.check(&eval.store.indices)?;
        for lookup in &eval.lookups {
            ensure!(lookup.value.ty() == Type::I64, "a lookup has type {}", lookup.value.ty());
            self.expr(&lookup.value, outside, &types)?;
        }
        if let Some(schedule) = eval.schedule {
            let fits = |(axis, count): (usize, i64)| axis < eval.extents.len().max(1) && count > 0;
            ensure!(
                fits((schedule.vector, schedule.width))
                    && schedule.rows.is_none_or(fits)
                    && schedule.steps.min(schedule.words) > 0,
                "{schedule:?} does not fit"
            );
        }
        Ok(())
    }

    fn expr(&self, expr: &Expr, scope: Scope, accumulators: &[Type]) -> Result<()> {
        for part in expr.parts() {
            let lookups = part.as_load().map_or(0, |load| load.lookups.len());
            Scope { lookups, ..scope }.check(part.own_indices())?;
            match part.form() {
                Form::Acc(n, ty) => {
                    ensure!(accumulators.get(*n) == Some(ty), "no acc{n} of type {ty} is in scope");
                }
                Form::Load(load) => {
                    self.access(&load.access, part.ty())?;
                    for (lookups, lookup) in load.lookups.iter().enumerate() {
                        ensure!(lookup.value.ty() == Type::I64, "a lookup has type {}", lookup.value.ty());
                        Scope { lookups, ..scope }.check([&lookup.extent])?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn access(&self, access: &Access, ty: Type) -> Result<()> {
        let object = self.object(access.object)?;
        let (bag, rank) = (object.bag, object.shape.len());
        ensure!(access.indices.len() == rank, "{:?} indexes an object of rank {rank} in b{}", access.indices, bag.0);
        ensure!(self.function[bag].ty == ty, "b{} holds {}, not {ty}", bag.0, self.function[bag].ty);
        Ok(())
    }
}
