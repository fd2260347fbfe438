//! An Eval's expressions as vector values at one place in a tile.

mod accesses;

use coco::expr::{Access, Form, Guard};
use coco::index::Var;
use coco::spec::Device;
use coco::{Eval, Expr, Function, Index, Op, Ranges, Scalar, Type};
use mim::{BufferId, Node, ValueType};
use rustc_hash::FxHashMap;

use self::accesses::table_key;
use crate::{Buffers, Builder};

/// The points of an Eval that one vector holds: consecutive steps along one axis.
#[derive(Clone)]
pub struct Ramp {
    /// The first lane's coordinates, in the builder's variables.
    pub coordinates: Vec<Index>,
    /// The axis that the lanes step along.
    pub axis: usize,
    /// The lanes that are in use.
    pub count: i64,
    /// At least as many, and a power of two.
    pub lanes: u32,
}

impl Ramp {
    pub fn new(coordinates: Vec<Index>, axis: usize, count: i64) -> Ramp {
        Ramp { coordinates, axis, count, lanes: (count as u32).next_power_of_two() }
    }

    pub fn lane(&self, lane: i64) -> Ramp {
        let mut ramp = Ramp::new(self.coordinates.clone(), self.axis, 1);
        ramp.coordinates[self.axis] = &self.coordinates[self.axis] + lane;
        ramp
    }
}

/// Where an access lies.
#[derive(Clone)]
pub struct Address {
    pub buffer: BufferId,
    /// In the Eval's axes.
    pub offset: Index,
    /// Whether a vector may reach past the end.
    pub(crate) slack: bool,
}

/// What is worked out once for all of an Eval's tiles: each access's address, and the axes that each subexpression uses.
pub struct EvalAnalysis<'a> {
    pub addresses: FxHashMap<&'a Access, Address>,
    /// `None` for a part that depends on an accumulator.
    axes: FxHashMap<&'a Expr, Option<Vec<usize>>>,
}

impl<'a> EvalAnalysis<'a> {
    pub fn new(function: &Function, eval: &'a Eval, outer: &Ranges, buffers: &Buffers) -> Self {
        let ranges = eval.ranges(outer);
        let address = |access: &'a Access| {
            let start = &buffers.starts[&function[access.object].bag];
            (access, Address { offset: ranges.simplify(&function.offset(access)) + &start.offset, ..*start })
        };
        let accesses = eval.loads().into_iter().map(|load| &load.access).chain([&eval.store]);
        let axes = |part: &'a Expr| {
            (part, (!part.uses_acc()).then(|| (0..ranges.axes.len()).filter(|&axis| part.uses_axis(axis)).collect()))
        };
        EvalAnalysis {
            addresses: accesses.map(address).collect(),
            axes: Expr::parts_of(eval.exprs()).into_iter().map(axes).collect(),
        }
    }
}

/// An expression, the coordinates that it uses, and the lanes if it differs between them.
type Key<'a> = (&'a Expr, Vec<Index>, Option<(i64, u32)>);

/// Computes values within one straight run of statements, each once.
pub struct Values<'a, 'b> {
    pub builder: &'b mut Builder,
    pub analysis: &'b EvalAnalysis<'a>,
    /// The guards, in the Eval's axes, that are known to hold here.
    holding: &'b [&'a Guard],
    known: FxHashMap<Key<'a>, Node>,
    loaded: FxHashMap<(BufferId, Index, ValueType, Option<Node>), Node>,
}

impl<'a, 'b> Values<'a, 'b> {
    pub fn new(builder: &'b mut Builder, analysis: &'b EvalAnalysis<'a>, holding: &'b [&'a Guard]) -> Self {
        Values { builder, analysis, holding, known: FxHashMap::default(), loaded: FxHashMap::default() }
    }

    /// The expression in each lane of the ramp, given the accumulators.
    pub fn vector(&mut self, expr: &'a Expr, ramp: &Ramp, accs: &[Node]) -> Node {
        let value = self.value(expr, ramp, accs, &mut FxHashMap::default());
        self.builder.kernel.nodes.splat(value, ramp.lanes)
    }

    /// Takes a part's value at the ramp as given, so that it is not computed here.
    pub fn assume(&mut self, part: &'a Expr, ramp: &Ramp, value: Node) {
        if let Some(key) = self.key(part, ramp) {
            let value = if key.2.is_none() { self.builder.kernel.nodes.lane(value, 0) } else { value };
            self.known.insert(key, value);
        }
    }

    /// What a value depends on, unless that includes an accumulator.
    fn key(&self, expr: &'a Expr, ramp: &Ramp) -> Option<Key<'a>> {
        let axes = self.analysis.axes[expr].as_ref()?;
        let lanes = axes.contains(&ramp.axis).then_some((ramp.count, ramp.lanes));
        Some((expr, axes.iter().map(|&axis| ramp.coordinates[axis].clone()).collect(), lanes))
    }

    /// A scalar if it is the same in every lane.
    fn value(&mut self, expr: &'a Expr, ramp: &Ramp, accs: &[Node], here: &mut FxHashMap<&'a Expr, Node>) -> Node {
        let key = self.key(expr, ramp);
        if let Some(&node) = here.get(expr).or_else(|| self.known.get(key.as_ref()?)) {
            return node;
        }
        let node = match expr.form() {
            Form::Const(value) => self.builder.kernel.nodes.constant(*value, 1),
            Form::Acc(n, _) => accs[*n],
            Form::Index(index) if let Some(value) = self.progression(index, ramp) => value,
            Form::Index(index) => self.by_lanes(ramp, |values, lane| {
                let index = values.at(index, &lane.coordinates);
                values.builder.index(&index)
            }),
            Form::Load(load) if let Some(key) = table_key(load) => {
                let keys = self.value(key, ramp, accs, here);
                self.entries(load, keys, ramp)
            }
            Form::Load(load)
                if load.lookups.iter().any(|each| each.value.uses_acc() || each.value.uses_axis(ramp.axis)) =>
            {
                let mut n = 0;
                self.by_lanes(ramp, |values, lane| {
                    let accs: Vec<Node> = accs.iter().map(|&acc| values.builder.kernel.nodes.lane(acc, n)).collect();
                    n += 1;
                    values.load(load, &lane, &accs)
                })
            }
            Form::Load(load) => self.load(load, ramp, &[]),
            // Bytes are widened first, since a CPU shifts words faster, and the fields then share that.
            Form::Apply(Op::Cast(Type::F32), from)
                if let Some(field) = from[0].as_field()
                    && self.builder.device == Device::Cpu =>
            {
                let [byte, shift] = [field.byte, field.shift].map(|part| {
                    let narrow = self.value(part, ramp, accs, here);
                    self.builder.apply(Op::Cast(Type::I32), &[narrow])
                });
                let mask = self.builder.kernel.nodes.constant(Scalar::from_int(Type::I32, (1 << field.bits) - 1), 1);
                let shifted = self.builder.apply(Op::Shr, &[byte, shift]);
                let code = self.builder.apply(Op::And, &[shifted, mask]);
                self.builder.apply(Op::Cast(Type::F32), &[code])
            }
            Form::Apply(op, operands) => {
                let (op, operands) = fused(*op, operands);
                let operands: Vec<Node> = operands.into_iter().map(|each| self.value(each, ramp, accs, here)).collect();
                self.builder.apply(op, &operands)
            }
        };
        key.map_or_else(|| here.insert(expr, node), |key| self.known.insert(key, node));
        node
    }

    /// The index in each lane, if it steps evenly from one to the next on a CPU.
    fn progression(&mut self, index: &Index, ramp: &Ramp) -> Option<Node> {
        let stride = index.stride(Var::Axis(ramp.axis))?.fixed()?;
        (stride != 0 && ramp.count > 1 && self.builder.device == Device::Cpu).then_some(())?;
        let first = self.builder.index(&self.at(index, &ramp.coordinates));
        let nodes = &mut self.builder.kernel.nodes;
        let steps = (0..ramp.lanes.into()).map(|lane: i64| nodes.int(lane.wrapping_mul(stride))).collect();
        let steps = nodes.build(steps);
        Some(self.builder.apply(Op::Add, &[first, steps]))
    }

    /// A vector of one scalar for each lane in use, or that scalar if they are all the same.
    fn by_lanes(&mut self, ramp: &Ramp, mut scalar: impl FnMut(&mut Self, Ramp) -> Node) -> Node {
        let mut scalars: Vec<Node> = (0..ramp.count).map(|lane| scalar(self, ramp.lane(lane))).collect();
        if scalars.iter().all(|&scalar| scalar == scalars[0]) {
            return scalars[0];
        }
        scalars.resize(ramp.lanes as usize, scalars[0]);
        self.builder.kernel.nodes.build(scalars)
    }

    pub fn at(&self, index: &Index, coordinates: &[Index]) -> Index {
        self.builder.ranges.simplify(&index.at(coordinates))
    }
}

/// A float sum with a product becomes one multiply-add.
fn fused(op: Op, operands: &[Expr]) -> (Op, Vec<&Expr>) {
    if let (Op::Add, [a, b]) = (op, operands) {
        for (sum, product) in [(a, b), (b, a)] {
            if let (Form::Apply(Op::Mul, factors), true) = (product.form(), product.ty().is_float()) {
                return (Op::Fma, vec![&factors[0], &factors[1], sum]);
            }
        }
    }
    (op, operands.iter().collect())
}
