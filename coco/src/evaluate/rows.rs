//! Interprets an Eval on a *row*, a batch of output points, at a time, which amortises the dispatch. A value is held as
//! the bits of a [`Scalar`].

use rustc_hash::FxHashMap;

use super::indices::{Address, Point, Row, RowIndex, limits};
use super::memory::{Memory, with_width};
use crate::expr::{Access, Form, Guard, Load};
use crate::index::Var;
use crate::{BagId, Error, Eval, Expr, Index, Op, Ranges, Result, Scalar, Type};

/// The most points in a row. It trades the cost of each step against keeping the rows in the cache.
const ROW: usize = 512;

pub(super) struct Plan {
    extents: Vec<Index>,
    reduction: Vec<Index>,
    /// The points in a row.
    length: usize,
    condition: Program,
    inits: Program,
    updates: Program,
    value: Program,
    store: RowAccess,
    /// The extents of the store's lookups. Their values are the roots of `value` after the first.
    lookups: Vec<Index>,
}

impl Plan {
    pub fn of_eval(eval: &Eval, tiles: &[Index], ordered: bool, memory: &Memory) -> Result<Plan> {
        let (extents, reduction) = (memory.bind_all(&eval.extents)?, memory.bind_all(&eval.reduction)?);
        let ranges = Ranges { tiles: tiles.to_vec(), axes: [&extents[..], &reduction].concat(), ..Ranges::default() };
        let builder = Builder { memory, ranges, rank: extents.len() };
        let ragged = reduction.iter().any(|extent| (0..extents.len()).any(|axis| extent.uses_axis(axis)));
        let lookups = eval.lookups.iter().map(|lookup| memory.bind(&lookup.extent)).collect::<Result<Vec<_>>>()?;
        let storing = Ranges { lookups: lookups.clone(), ..builder.ranges.clone() };
        Ok(Plan {
            length: if ragged || ordered { 1 } else { ROW },
            condition: builder.program(eval.condition.iter().collect())?,
            inits: builder.program(eval.accumulators.iter().map(|each| &each.init).collect())?,
            updates: builder.program(eval.accumulators.iter().map(|each| &each.update).collect())?,
            value: builder
                .program([&eval.value].into_iter().chain(eval.lookups.iter().map(|lookup| &lookup.value)).collect())?,
            store: RowAccess::new(builder.address(&eval.store, &storing)?, Vec::new(), extents.len()),
            lookups,
            extents,
            reduction,
        })
    }

    /// A plan that only copies elements.
    pub fn of_move(extents: Vec<Index>, from: Address, into: Address) -> Plan {
        let access = RowAccess::new(from, Vec::new(), extents.len());
        let nodes = vec![Node::Load { access, fill: 0, lookups: Vec::new() }];
        Plan {
            length: ROW,
            condition: Program::default(),
            inits: Program::default(),
            updates: Program::default(),
            value: Program { nodes, values: vec![Vec::new()], roots: vec![0] },
            store: RowAccess::new(into, Vec::new(), extents.len()),
            lookups: Vec::new(),
            extents,
            reduction: Vec::new(),
        }
    }

    pub fn run(&mut self, tile: &Point, memory: &mut Memory) -> Result<()> {
        self.condition.run(&Row { length: 1, axes: vec![vec![0]; self.extents.len()] }, true, tile, &[], memory)?;
        if self.condition.roots.iter().any(|&root| self.condition.values[root] == [0]) {
            return Ok(());
        }
        let mut row = Row { length: 0, axes: vec![Vec::new(); self.extents.len()] };
        let mut point = tile.clone();
        point.for_each(&self.extents.clone(), Var::Axis, 0, &mut |point| {
            row.axes.iter_mut().zip(&point.axes).for_each(|(values, &value)| values.push(value));
            row.length += 1;
            if row.length == self.length { self.finish(&mut row, point, memory) } else { Ok(()) }
        })?;
        if row.length > 0 { self.finish(&mut row, &mut point, memory) } else { Ok(()) }
    }

    /// Computes and stores the row's points, and empties it.
    fn finish(&mut self, row: &mut Row, point: &mut Point, memory: &mut Memory) -> Result<()> {
        let mut accumulators = vec![Vec::new(); self.inits.roots.len()];
        self.inits.run(row, true, point, &[], memory)?;
        self.inits.results(&mut accumulators);
        let mut fresh = true;
        point.for_each(&self.reduction, Var::Axis, self.extents.len(), &mut |point| {
            self.updates.run(row, std::mem::take(&mut fresh), point, &accumulators, memory)?;
            self.updates.results(&mut accumulators);
            Ok(())
        })?;
        self.value.run(row, true, point, &accumulators, memory)?;
        let lookups = self.value.roots[1..].iter().map(|&root| &self.value.values[root]).zip(&self.lookups);
        self.store.locate(row, true, point, &look_up(lookups, row, point, memory))?;
        self.store.write(&self.value.values[self.value.roots[0]], memory)?;
        row.axes.iter_mut().for_each(Vec::clear);
        row.length = 0;
        Ok(())
    }
}

struct Builder<'a> {
    memory: &'a Memory<'a>,
    ranges: Ranges,
    rank: usize,
}

impl Builder<'_> {
    fn program(&self, roots: Vec<&Expr>) -> Result<Program> {
        let parts = Expr::parts_of(roots.iter().copied());
        let numbers: FxHashMap<&Expr, usize> = parts.iter().copied().zip(0..).collect();
        let node = |part: &&Expr| {
            let children = part.children().into_iter().map(|child| (numbers[child], child.ty()));
            Ok(match part.form() {
                Form::Const(value) => Node::Const(value.bits()),
                Form::Index(index) => Node::Index(self.memory.bind(index)?),
                Form::Acc(n, _) => Node::Acc(*n),
                Form::Apply(op, _) => Node::Apply(*op, children.collect()),
                Form::Load(load) => self.load(load, children.map(|(number, _)| number))?,
            })
        };
        let nodes = parts.iter().map(node).collect::<Result<_>>()?;
        Ok(Program {
            nodes,
            values: vec![Vec::new(); parts.len()],
            roots: roots.iter().map(|root| numbers[root]).collect(),
        })
    }

    fn load(&self, load: &Load, values: impl Iterator<Item = usize>) -> Result<Node> {
        let memory = self.memory;
        let extents = load.lookups.iter().map(|lookup| memory.bind(&lookup.extent)).collect::<Result<Vec<_>>>()?;
        let ranges = Ranges { lookups: extents.clone(), ..self.ranges.clone() };
        let mut guards = Vec::new();
        for Guard { index, extent } in &load.guards {
            guards.extend(limits(&Guard { index: memory.bind(index)?, extent: memory.bind(extent)? }, &ranges));
        }
        let access = RowAccess::new(self.address(&load.access, &ranges)?, guards, self.rank);
        Ok(Node::Load { access, fill: load.fill.bits(), lookups: values.zip(extents).collect() })
    }

    fn address(&self, access: &Access, ranges: &Ranges) -> Result<Address> {
        let (memory, object) = (self.memory, &self.memory.function[access.object]);
        let mut address = Address::new(object.bag, &memory.function.coordinates(access), ranges, memory)?;
        address.confine(&memory.bind_all(&access.indices)?, &memory.bind_all(&object.shape)?, ranges);
        Ok(address)
    }
}

/// Operands are the positions of earlier nodes.
enum Node {
    Const(u64),
    Index(Index),
    Acc(usize),
    Apply(Op, Vec<(usize, Type)>),
    Load { access: RowAccess, fill: u64, lookups: Vec<(usize, Index)> },
}

#[derive(Default)]
struct Program {
    nodes: Vec<Node>,
    /// A row for each node.
    values: Vec<Vec<u64>>,
    roots: Vec<usize>,
}

impl Program {
    fn run(
        &mut self,
        row: &Row,
        fresh: bool,
        point: &Point,
        accumulators: &[Vec<u64>],
        memory: &mut Memory,
    ) -> Result<()> {
        for (number, node) in self.nodes.iter_mut().enumerate() {
            let (earlier, later) = self.values.split_at_mut(number);
            let out = &mut later[0];
            out.resize(row.length, 0);
            match node {
                Node::Const(bits) => out.fill(*bits),
                Node::Index(index) => *out = row.of(index, point, &[]).into_iter().map(i64::cast_unsigned).collect(),
                Node::Acc(n) => out.copy_from_slice(&accumulators[*n]),
                Node::Apply(op, operands) => apply(*op, operands, earlier, out),
                Node::Load { access, fill, lookups } => {
                    let found =
                        look_up(lookups.iter().map(|(value, extent)| (&earlier[*value], extent)), row, point, memory);
                    access.locate(row, fresh, point, &found)?;
                    access.read(*fill, out, memory)?;
                }
            }
        }
        Ok(())
    }

    fn results(&self, into: &mut [Vec<u64>]) {
        into.iter_mut().zip(&self.roots).for_each(|(into, &root)| into.clone_from(&self.values[root]));
    }
}

/// Each row of values, clamped to its extent.
fn look_up<'a>(
    lookups: impl Iterator<Item = (&'a Vec<u64>, &'a Index)>,
    row: &Row,
    point: &Point,
    memory: &mut Memory,
) -> Vec<Vec<i64>> {
    let mut found: Vec<Vec<i64>> = Vec::new();
    for (values, extent) in lookups {
        let clamp = |(&bits, extent): (&u64, i64)| {
            memory.clamped |= !(0..extent).contains(&bits.cast_signed());
            bits.cast_signed().min(extent - 1).max(0)
        };
        found.push(values.iter().zip(row.of(extent, point, &found)).map(clamp).collect());
    }
    found
}

fn apply(op: Op, operands: &[(usize, Type)], values: &[Vec<u64>], out: &mut [u64]) {
    match (op, operands) {
        // Fast paths for nearly all of a network's work. They agree with `Op::apply`.
        (Op::Add, &[(a, Type::F32), (b, _)]) => on_floats(&values[a], &values[b], out, |a, b| a + b),
        (Op::Mul, &[(a, Type::F32), (b, _)]) => on_floats(&values[a], &values[b], out, |a, b| a * b),
        _ => {
            let mut scalars = [Scalar::from(false); 3];
            for (n, out) in out.iter_mut().enumerate() {
                for (scalar, &(operand, ty)) in scalars.iter_mut().zip(operands) {
                    *scalar = Scalar::from_bits(ty, values[operand][n]);
                }
                *out = op.apply(&scalars[..operands.len()]).bits();
            }
        }
    }
}

fn on_floats(a: &[u64], b: &[u64], out: &mut [u64], op: impl Fn(f32, f32) -> f32) {
    for n in 0..out.len() {
        out[n] = op(f32::from_bits(a[n] as u32), f32::from_bits(b[n] as u32)).to_bits().into();
    }
}

/// An access along a row.
struct RowAccess {
    bag: BagId,
    number: RowIndex,
    guards: Vec<RowIndex>,
    limits: Vec<RowIndex>,
    /// The element's number at each point, or `SKIPPED` where a guard fails.
    elements: Vec<usize>,
}

const SKIPPED: usize = usize::MAX;

impl RowAccess {
    /// The access happens where none of `guards` is negative.
    fn new(address: Address, guards: Vec<Index>, rank: usize) -> RowAccess {
        let in_row = |index: &Index| RowIndex::new(index, rank);
        let limits = address.limits.iter().filter(|limit| !guards.contains(limit)).map(in_row).collect();
        let guards = guards.iter().map(in_row).collect();
        RowAccess { bag: address.bag, number: in_row(&address.number), guards, limits, elements: Vec::new() }
    }

    fn locate(&mut self, row: &Row, fresh: bool, point: &Point, lookups: &[Vec<i64>]) -> Result<()> {
        for index in self.guards.iter_mut().chain(&mut self.limits).chain([&mut self.number]) {
            index.update(row, fresh, point, lookups);
        }
        self.elements.resize(row.length, 0);
        let elements = &mut self.elements[..];
        for (n, element) in elements.iter_mut().enumerate() {
            *element = self.number.at(n) as usize;
        }
        for limit in self.limits.iter().filter(|limit| !limit.is_never_negative()) {
            if (0..row.length).any(|n| limit.at(n) < 0 && self.guards.iter().all(|guard| guard.at(n) >= 0)) {
                return Err(Error::bug(format!("an access to b{} is out of bounds", self.bag.0)));
            }
        }
        for guard in self.guards.iter().filter(|guard| !guard.is_never_negative()) {
            for (n, element) in elements.iter_mut().enumerate() {
                if guard.at(n) < 0 {
                    *element = SKIPPED;
                }
            }
        }
        Ok(())
    }

    fn read(&self, fill: u64, out: &mut [u64], memory: &mut Memory) -> Result<()> {
        let contents = memory.get(self.bag)?;
        contents.check_written(self.elements.iter().copied().filter(|&n| n != SKIPPED))?;
        with_width!(contents.width, WIDTH, gather::<WIDTH>(contents.bytes().as_chunks().0, &self.elements, fill, out));
        Ok(())
    }

    fn write(&self, values: &[u64], memory: &mut Memory) -> Result<()> {
        let contents = memory.get(self.bag)?;
        contents.mark_written(self.elements.iter().copied())?;
        with_width!(contents.width, WIDTH, {
            let data = contents.bytes_mut().as_chunks_mut::<WIDTH>().0;
            self.elements
                .iter()
                .zip(values)
                .for_each(|(&n, bits)| data[n].copy_from_slice(&bits.to_le_bytes()[..WIDTH]));
        });
        Ok(())
    }
}

fn gather<const WIDTH: usize>(data: &[[u8; WIDTH]], elements: &[usize], fill: u64, out: &mut [u64]) {
    for n in 0..out.len() {
        out[n] = if elements[n] == SKIPPED {
            fill
        } else {
            let mut word = [0; 8];
            *word.first_chunk_mut().expect("no element is wider") = data[elements[n]];
            u64::from_le_bytes(word)
        };
    }
}
