//! Loads and stores at a ramp, each in the form that suits how its lanes lie in memory and which guards are open.

use coco::expr::{Form, Guard, Load, Lookup};
use coco::index::Var;
use coco::spec::Device;
use coco::{Eval, Expr, Index, Op, Ranges, Scalar, Type};
use mim::{BufferId, Node, Stmt, ValueType};
use rustc_hash::FxHashMap;

use super::{Address, Ramp, Values};
use crate::Pattern;

/// The byte that a load looks up in a table with an entry for each, so that it is never out of range.
pub(super) fn table_key(load: &Load) -> Option<&Expr> {
    let ([lookup], []) = (&load.lookups[..], &load.guards[..]) else { return None };
    let Form::Apply(Op::Cast(_), key) = lookup.value.form() else { return None };
    (key[0].ty() == Type::U8 && lookup.extent.is(256)).then_some(&key[0])
}

impl<'a> Values<'a, '_> {
    /// Loads the part for all these ramps, which are consecutive along `rows`, if its elements lie together only along
    /// that axis: in a vector for each lane, transposed in registers.
    pub fn transpose(&mut self, part: &'a Expr, ramps: &[&Ramp], rows: usize) -> Option<()> {
        let (load, first) = (part.as_load().filter(|load| load.is_plain())?, ramps[0]);
        let (lanes, offset) = (first.lanes, &self.analysis.addresses[&load.access].offset);
        let down =
            |lane: i64| Ramp { axis: rows, count: ramps.len() as i64, lanes, ..first.lane(lane.min(first.count - 1)) };
        let patterns =
            [first, &down(0)].map(|ramp| self.across(offset, ramp, |_, offset, lane| Pattern::of(&offset, lane)));
        (patterns == [Pattern::Gather, Pattern::Dense] && (lanes / 2..=lanes).contains(&(ramps.len() as u32)))
            .then_some(())?;
        let mut vectors: Vec<Node> = (0..lanes.into()).map(|lane| self.load(load, &down(lane), &[])).collect();
        // Each round swaps one bit of a vector's number with the same bit of a lane's.
        for bit in (0..lanes.ilog2()).map(|round| 1 << round) {
            let swapped = |n: u32| {
                let picks =
                    (0..lanes).map(|lane| Some(if lane & bit == 0 { 0 } else { lanes } + (lane & !bit | n & bit)));
                self.builder.kernel.nodes.permute(
                    vectors[(n & !bit) as usize],
                    vectors[(n | bit) as usize],
                    picks.collect(),
                )
            };
            vectors = (0..lanes).map(swapped).collect();
        }
        for (ramp, vector) in ramps.iter().zip(vectors) {
            self.known.insert(self.key(part, ramp)?, vector);
        }
        Some(())
    }

    /// Calls `ask` with the index over all the ramp's lanes, and the variable that counts them.
    fn across<T>(&mut self, index: &Index, ramp: &Ramp, ask: impl FnOnce(&Ranges, Index, Var) -> T) -> T {
        let lane = Var::Axis(self.builder.ranges.axes.len());
        let mut coordinates = ramp.coordinates.clone();
        coordinates[ramp.axis] = &coordinates[ramp.axis] + lane;
        self.builder.ranges.axes.push(ramp.count.into());
        let answer = ask(&self.builder.ranges, self.at(index, &coordinates), lane);
        self.builder.ranges.axes.pop();
        answer
    }

    /// Whether the guard holds in every lane or in none, if that is known at compile time.
    pub fn decide(&mut self, guard: &Guard, ramp: &Ramp) -> Option<bool> {
        if self.holding.contains(&guard) {
            return Some(true);
        }
        self.across(&guard.index, ramp, |ranges, index, _| {
            if ranges.within(&index, &guard.extent) {
                Some(true)
            } else {
                ranges.outside(&index, &guard.extent).then_some(false)
            }
        })
    }

    /// Adds each value that is looked up to the ramp as one more coordinate, and puts those into the indices. Gives
    /// for each a guard that fails where there is nothing to look up, and whether it is out of range.
    fn look_up<'i>(
        &mut self,
        lookups: &'a [Lookup],
        ramp: &mut Ramp,
        accs: &[Node],
        indices: impl Iterator<Item = &'i mut Index>,
    ) -> Vec<(Guard, Node)> {
        let first = ramp.coordinates.len();
        let coordinate = |var| if let Var::Lookup(n) = var { Some(Index::axis(first + n)) } else { None };
        let mut guards = Vec::new();
        for lookup in lookups {
            let value = self.value(&lookup.value, &ramp.lane(0), accs, &mut FxHashMap::default());
            let extent = self.at(&lookup.extent.substitute(&coordinate), &ramp.coordinates);
            let (zero, last) = (self.builder.index(&Index::ZERO), self.builder.index(&(&extent - 1)));
            let below = self.builder.apply(Op::Min, &[value, last]);
            let clamped = self.builder.apply(Op::Max, &[below, zero]);
            let (moved, empty) =
                (self.builder.apply(Op::Ne, &[value, clamped]), self.builder.apply(Op::Lt, &[last, zero]));
            let faulty = self.builder.apply(Op::Or, &[moved, empty]);
            self.builder.when(faulty, |builder| builder.push(Stmt::Fault));
            ramp.coordinates.push(self.builder.bind(clamped, extent.greater(1)));
            guards.push((Guard { index: Index::ZERO, extent }, faulty));
        }
        indices.filter(|_| !lookups.is_empty()).for_each(|index| *index = index.substitute(&coordinate));
        guards
    }

    pub(super) fn load(&mut self, load: &'a Load, ramp: &Ramp, accs: &[Node]) -> Node {
        let (mut address, mut ramp, mut guards) =
            (self.analysis.addresses[&load.access].clone(), ramp.clone(), load.guards.clone());
        let indices = guards.iter_mut().map(|guard| &mut guard.index).chain([&mut address.offset]);
        let present = self.look_up(&load.lookups, &mut ramp, accs, indices);
        guards.extend(present.into_iter().map(|(guard, _)| guard));
        self.guarded(&address, &guards, load.fill, &ramp)
    }

    /// Starts to copy the load's lanes to this offset of shared memory, or zeros where a guard or `wanted` fails. They
    /// lie together and aligned, share their guards, and look nothing up.
    pub fn copy(&mut self, load: &'a Load, ramp: &Ramp, into: &Index, wanted: Option<Node>, is_reused: bool) {
        let open: Vec<&Guard> = load.guards.iter().filter(|guard| self.decide(guard, ramp) != Some(true)).collect();
        let masks = self.mask(&open, ramp).into_iter().chain(wanted);
        let mask = masks.reduce(|a, b| self.builder.apply(Op::And, &[a, b]));
        let Address { buffer, offset, .. } = &self.analysis.addresses[&load.access];
        let [offset, into] = [self.at(offset, &ramp.coordinates), self.builder.ranges.simplify(into)];
        let (offset, into) = (self.builder.index(&offset), self.builder.index(&into));
        let ty = ValueType { element: load.fill.ty(), lanes: ramp.lanes };
        self.builder.push(Stmt::Copy { into, ty, buffer: *buffer, offset, mask, is_reused });
    }

    /// A load with a [`table_key`], whose values are worked out as a vector.
    pub(super) fn entries(&mut self, load: &'a Load, keys: Node, ramp: &Ramp) -> Node {
        let (mut address, mut n) = (self.analysis.addresses[&load.access].clone(), 0);
        let last = Index::axis(ramp.coordinates.len());
        address.offset = address.offset.substitute(&|var| matches!(var, Var::Lookup(_)).then(|| last.clone()));
        let mut entry = |values: &mut Self, mut ramp: Ramp| {
            let key = values.builder.kernel.nodes.lane(keys, n);
            n += 1;
            let key = values.builder.apply(Op::Cast(Type::I64), &[key]);
            ramp.coordinates.push(values.builder.bind(key, 256.into()));
            values.guarded(&address, &[], load.fill, &ramp)
        };
        if self.builder.kernel.nodes.ty(keys).lanes == 1 {
            entry(self, ramp.clone())
        } else {
            self.by_lanes(ramp, entry)
        }
    }

    fn guarded(&mut self, address: &Address, guards: &[Guard], fill: Scalar, ramp: &Ramp) -> Node {
        let fill_node = self.builder.kernel.nodes.constant(fill, 1);
        let mut open = Vec::new();
        for guard in guards {
            match self.decide(guard, ramp) {
                Some(true) => {}
                Some(false) => return fill_node,
                None => open.push(guard),
            }
        }
        let pattern = self.across(&address.offset, ramp, |_, offset, lane| Pattern::of(&offset, lane));
        let offset = self.at(&address.offset, &ramp.coordinates);
        let ty = |lanes: i64| ValueType { element: fill.ty(), lanes: lanes as u32 };
        let uneven = ramp.count > 1 && open.iter().any(|guard| guard.index.uses_axis(ramp.axis));
        let most = self.most_lanes(&offset, fill.ty());
        match pattern {
            Pattern::Broadcast if !uneven => self.evenly_guarded(address.buffer, offset, ty(1), &open, fill, ramp),
            Pattern::Dense if !uneven && self.builder.device == Device::Cuda && ramp.count == ramp.lanes.into() => {
                let step = most.min(ramp.count);
                let piece = |first| self.evenly_guarded(address.buffer, &offset + first, ty(step), &open, fill, ramp);
                let pieces = (0..ramp.count).step_by(step as usize).map(piece).collect();
                self.builder.join(pieces)
            }
            _ if self.builder.device == Device::Cuda
                && !uneven
                && let Some((count, picks)) = self.within_vector(&address.offset, ramp, most) =>
            {
                let value = self.evenly_guarded(address.buffer, offset, ty(count), &open, fill, ramp);
                self.builder.kernel.nodes.permute(value, value, picks)
            }
            _ if self.builder.device == Device::Cuda => {
                self.by_lanes(ramp, |values, lane| values.guarded(address, guards, fill, &lane))
            }
            Pattern::Dense if open.is_empty() => {
                let lanes = if address.slack { ramp.lanes.into() } else { ramp.count };
                let value = self.read(address.buffer, offset, ty(lanes), None);
                self.builder.kernel.nodes.resize(value, ramp.lanes)
            }
            Pattern::Dense => {
                let mask = self.by_lanes(ramp, |values, lane| values.mask(&open, &lane).expect("a guard is open"));
                let nodes = &mut self.builder.kernel.nodes;
                let mask = nodes.splat(mask, ramp.lanes);
                let narrow = nodes.resize(mask, ramp.count as u32);
                let value = self.read(address.buffer, offset, ty(ramp.count), Some(narrow));
                let value = self.builder.kernel.nodes.resize(value, ramp.lanes);
                self.builder.apply(Op::Select, &[mask, value, fill_node])
            }
            Pattern::Strided(stride) if open.is_empty() && ramp.count > 2 => {
                let (reach, start) = ((ramp.count - 1) * stride.abs() + 1, (ramp.count - 1) * stride.min(0));
                let lanes = if address.slack && stride > 0 { ramp.count * stride } else { reach };
                let value = self.read(address.buffer, offset + start, ty(lanes), None);
                let picks =
                    (0..ramp.lanes.into()).map(|lane: i64| (lane < ramp.count).then(|| (lane * stride - start) as u32));
                self.builder.kernel.nodes.permute(value, value, picks.collect())
            }
            _ => self.by_lanes(ramp, |values, lane| values.guarded(address, guards, fill, &lane)),
        }
    }

    /// The length of one vector from the first lane's element on that holds those of all lanes, as the bytes of narrow
    /// weights do, and each lane's place in it.
    fn within_vector(&self, offset: &Index, ramp: &Ramp, most: i64) -> Option<(i64, Vec<Option<u32>>)> {
        let at = |lane: u32| self.at(offset, &ramp.lane(i64::from(lane).min(ramp.count - 1)).coordinates);
        let place = |lane| (at(lane) - at(0)).fixed().filter(|place| (0..most).contains(place)).map(|it| it as u32);
        let picks: Vec<u32> = (0..ramp.lanes).map(place).collect::<Option<_>>()?;
        let count = picks.iter().max()? + 1;
        (count > 1 && count.is_power_of_two()).then(|| (count.into(), picks.into_iter().map(Some).collect()))
    }

    /// A load whose guards hold in all its lanes or in none.
    fn evenly_guarded(
        &mut self,
        buffer: BufferId,
        offset: Index,
        ty: ValueType,
        guards: &[&Guard],
        fill: Scalar,
        ramp: &Ramp,
    ) -> Node {
        let mask = self.mask(guards, ramp).map(|mask| self.builder.kernel.nodes.splat(mask, ty.lanes));
        let (value, fill_node) = (self.read(buffer, offset, ty, mask), self.builder.kernel.nodes.constant(fill, 1));
        // A GPU's thread would wait for the load at the selection.
        let mask = mask.filter(|_| self.builder.device == Device::Cpu || fill.bits() != 0);
        mask.map_or(value, |mask| self.builder.apply(Op::Select, &[mask, value, fill_node]))
    }

    /// How many elements from this offset on one access may take.
    fn most_lanes(&self, offset: &Index, ty: Type) -> i64 {
        if self.builder.device == Device::Cpu {
            return i64::MAX;
        }
        offset.alignment(16 / ty.bytes() as i64)
    }

    /// Whether all the guards hold in the first lane.
    pub fn mask(&mut self, guards: &[&Guard], ramp: &Ramp) -> Option<Node> {
        guards.iter().fold(None, |all, guard| {
            let index = self.at(&guard.index, &ramp.coordinates);
            let holds = self.builder.within(&index, &guard.extent);
            Some(all.map_or(holds, |all| self.builder.apply(Op::And, &[all, holds])))
        })
    }

    pub fn read(&mut self, buffer: BufferId, offset: Index, ty: ValueType, mask: Option<Node>) -> Node {
        *self.loaded.entry((buffer, offset, ty, mask)).or_insert_with_key(|(_, offset, ..)| {
            let (result, offset) = (self.builder.kernel.nodes.bound(ty), self.builder.index(offset));
            self.builder.push(Stmt::Load { result, buffer, offset, mask });
            result
        })
    }

    /// Stores the lanes in use, and touches nothing else: nothing at all where a lookup is out of range.
    pub fn store(&mut self, eval: &'a Eval, ramp: &Ramp, accs: &[Node], value: Node) {
        let (Address { buffer, mut offset, .. }, mut ramp) =
            (self.analysis.addresses[&eval.store].clone(), ramp.clone());
        let faults = self.look_up(&eval.lookups, &mut ramp, accs, [&mut offset].into_iter());
        let faulty = faults.into_iter().map(|(_, faulty)| faulty).reduce(|a, b| self.builder.apply(Op::Or, &[a, b]));
        let condition = faulty.map(|faulty| self.builder.apply(Op::Not, &[faulty]));
        let dense = self.across(&offset, &ramp, |_, offset, lane| Pattern::of(&offset, lane)) == Pattern::Dense;
        let most = self.most_lanes(&self.at(&offset, &ramp.coordinates), eval.value.ty());
        let mut first = 0;
        while first < ramp.count {
            // Masked stores are slow on some processors, so a partial vector goes in pieces that are powers of two.
            let count = if dense { most.min(1 << (ramp.count - first).ilog2()) } else { 1 };
            let picks = (first..first + count).map(|lane| Some(lane as u32)).collect();
            let value = self.builder.kernel.nodes.permute(value, value, picks);
            let offset = self.builder.index(&self.at(&offset, &ramp.lane(first).coordinates));
            let store = Stmt::Store { buffer, offset, value };
            match condition {
                Some(condition) => self.builder.when(condition, |builder| builder.push(store)),
                None => self.builder.push(store),
            }
            first += count;
        }
    }
}
