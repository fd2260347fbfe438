//! Writes elements at positions that come from data. Of two updates to one element, the later comes last.

use coco::index::map;
use coco::{Dim, Expr, Index, Op, Result, Scalar, Type};

use crate::elementwise::{self, check_type, common_type, logical_on_bool};
use crate::graph::expr::{int64, max};
use crate::graph::subscript::{Subscript, fetch, replacing};
use crate::graph::{Graph, Tensor};
use crate::indexing::{position, wrapped};
use crate::slicing::{self, Slice};
use crate::{broadcast, shape};

/// What an update does to the element that it lands on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    Replace,
    With(Op),
    /// The mean of the element and all its updates, rounded down for integers.
    Mean,
}

/// Gives a copy of `data` that has met each element of `updates`. Its methods differ in how they say where.
#[derive(Clone, Copy)]
pub struct Scatter<'a> {
    pub data: &'a Tensor,
    pub updates: &'a Tensor,
    pub combine: Combine,
    /// The result's extent along one axis, which zeros fill up where the data is shorter.
    pub room: Option<(usize, &'a Index)>,
}

impl<'a> Scatter<'a> {
    pub fn new(data: &'a Tensor, updates: &'a Tensor, combine: Combine) -> Self {
        Scatter { data, updates, combine, room: None }
    }

    /// The places are in terms of the updates' axes.
    pub(crate) fn at(self, graph: &mut Graph, places: &[Subscript]) -> Result<Tensor> {
        let Scatter { data, updates, combine, room } = self;
        let ty = common_type([data, updates])?;
        let op = match combine {
            Combine::Mean => return self.mean(graph, places),
            Combine::With(op) => Some(logical_on_bool(op, ty)),
            Combine::Replace => None,
        };
        op.map(|op| check_type(ty, op)).transpose()?;
        if updates.elements().is(0) && room.is_none() {
            return Ok(data.clone());
        }
        let result = match room {
            Some((axis, extent)) => graph.variable_with_room(data, axis, extent)?,
            None => graph.variable_from(data)?,
        };
        let new = graph.load_each(updates);
        let value = op.map_or(new.clone(), |op| {
            Expr::apply(op, [fetch(&result.0, places.to_vec()), new].map(|each| each.cast(ty.computed()))).cast(ty)
        });
        graph.ordered(result.store(&updates.shape, places.to_vec(), value))?;
        graph.current(&result)
    }

    fn mean(self, graph: &mut Graph, places: &[Subscript]) -> Result<Tensor> {
        let Scatter { data, updates, .. } = self;
        let ty = check_type(data.ty, Op::Add)?;
        let integer = if ty == Type::U64 { ty } else { Type::I64 };
        let wide = if ty.is_float() { Type::F64 } else { integer };
        let (start, terms) = (elementwise::cast(graph, data, wide)?, elementwise::cast(graph, updates, wide)?);
        let sums = Scatter::new(&start, &terms, Combine::With(Op::Add)).at(graph, places)?;
        let (start, ones) =
            (graph.filled(&data.shape, Scalar::one(wide))?, graph.filled(&terms.shape, Scalar::one(wide))?);
        let counts = Scatter::new(&start, &ones, Combine::With(Op::Add)).at(graph, places)?;
        let means = elementwise::binary(graph, if ty.is_float() { Op::Div } else { Op::FloorDiv }, &sums, &counts)?;
        elementwise::cast(graph, &means, ty)
    }

    /// Each update keeps its coordinates, but for that along `axis`. Negative positions count from the back.
    pub fn elements(self, graph: &mut Graph, axis: usize, positions: &Tensor) -> Result<Tensor> {
        let Scatter { data, updates, .. } = self;
        require_updates(graph, updates, &positions.expect_rank(data.rank(), "the indices")?.shape)?;
        for other in (0..data.rank()).filter(|&other| other != axis) {
            graph.require_order(&updates.shape[other], &data.shape[other], "the updates reach past the data")?;
        }
        let found = wrapped(position(graph, positions, map::identity(data.rank()))?, &data.shape[axis], true);
        self.at(graph, &replacing(map::identity(data.rank()), axis, found))
    }

    /// Each row of `positions` holds the leading coordinates of a slice. With `wrap`, negative ones count from the
    /// back.
    pub fn slices(self, graph: &mut Graph, positions: &Tensor, wrap: bool) -> Result<Tensor> {
        let Scatter { data, updates, .. } = self;
        let outer = positions.axis(-1)?;
        let depth = crate::fixed(&positions.shape[outer], "the length of an index")? as usize;
        ensure!(depth <= data.rank(), "an index of {depth} coordinates does not suit shape {:?}", data.shape);
        require_updates(graph, updates, &[&positions.shape[..outer], &data.shape[depth..]].concat())?;
        let mut places = Vec::new();
        for (axis, extent) in data.shape.iter().enumerate().take(depth) {
            let found = position(graph, positions, [map::identity(outer), vec![(axis as i64).into()]].concat())?;
            places.push(wrapped(found, extent, wrap).into());
        }
        places.extend((outer..updates.rank()).map(|axis| Subscript::from(Index::axis(axis))));
        self.at(graph, &places)
    }

    /// Overwrites a slice of `axis`, which starts at its own position for each item of the first axis.
    pub fn along(self, graph: &mut Graph, axis: usize, starts: Option<&Tensor>, circular: bool) -> Result<Tensor> {
        let Scatter { data, updates, .. } = self;
        ensure!(axis > 0, "it cannot write along the batch axis");
        let mut shape = data.shape.clone();
        shape[axis] = updates.expect_rank(data.rank(), "the updates")?.shape[axis].clone();
        require_updates(graph, updates, &shape)?;
        let extent = self.room.map_or(&data.shape[axis], |(_, extent)| extent);
        graph.require_order(&shape[axis], extent, "the updates reach past the data")?;
        let mut places: Vec<Subscript> = map::identity(data.rank()).into_iter().map(Subscript::from).collect();
        if let Some(starts) = starts {
            graph.require_equal(
                &starts.expect_rank(1, "the indices")?.shape[0],
                &shape[0],
                "the batch sizes differ",
            )?;
            let found = position(graph, starts, map::identity(1))? + int64(Index::axis(axis));
            places[axis] = if circular { Expr::apply(Op::FloorMod, [found, int64(extent)]) } else { found }.into();
        }
        self.at(graph, &places)
    }
}

fn require_updates(graph: &mut Graph, updates: &Tensor, shape: &[Index]) -> Result<()> {
    let fault = format!("the updates have shape {:?}, but need {shape:?}", updates.shape);
    ensure!(updates.rank() == shape.len(), "{fault}");
    graph.require_extents(&updates.shape, shape, &fault)
}

/// Zeros of this shape, with each value at the row-major number that `positions` has for it.
pub fn spread(graph: &mut Graph, shape: &[Index], positions: &Tensor, values: &Tensor) -> Result<Tensor> {
    require_updates(graph, values, &positions.shape)?;
    let shape = graph.checked(values.ty, shape)?;
    let zeros = graph.filled(&[Index::product(&shape)], Scalar::zero(values.ty))?;
    let place = position(graph, positions, map::identity(values.rank()))?;
    let flat = Scatter::new(&zeros, values, Combine::Replace).at(graph, &[place.into()])?;
    shape::reshape(graph, &flat, &shape)
}

/// Combines the slices of `data` that have the same number in `numbers`, whose shape starts the data's. Slices with
/// a negative number are dropped, and each of the `count` results begins as `start`.
pub fn segments(
    graph: &mut Graph,
    data: &Tensor,
    numbers: &Tensor,
    count: &Index,
    (op, start): (Op, Scalar),
) -> Result<Tensor> {
    ensure!(numbers.rank() <= data.rank(), "segments of shape {:?} do not suit {:?}", numbers.shape, data.shape);
    let inner = &data.shape[numbers.rank()..];
    require_updates(graph, data, &[&numbers.shape, inner].concat())?;
    graph.require_order(&Index::ZERO, count, "the number of segments is negative")?;
    // An extra first segment takes what is dropped.
    let start = graph.filled(&[&[count + 1], inner].concat(), start)?;
    let number = max(&position(graph, numbers, map::identity(numbers.rank()))?, int64(-1)) + int64(1);
    let rest = (numbers.rank()..data.rank()).map(|axis| Subscript::from(Index::axis(axis)));
    let totals =
        Scatter::new(&start, data, Combine::With(op)).at(graph, &[vec![number.into()], rest.collect()].concat())?;
    slicing::along(graph, &totals, 0, Slice { start: Index::ONE, count: count.clone(), step: 1 })
}

/// One more than the greatest of the numbers, and 0 if there are none.
pub fn segment_count(graph: &mut Graph, numbers: &Tensor) -> Result<Index> {
    let number = position(graph, numbers, map::identity(numbers.rank()))?;
    let count = graph.reduce(&[], numbers.shape.clone(), Op::Max, number, |top| max(&top, int64(-1)) + int64(1))?;
    graph.define_one(&count, 0, Dim::LIMIT)
}

/// `background` everywhere but at `positions`, which is one number, a list of them, or a table of coordinates.
pub fn dense(
    graph: &mut Graph,
    shape: &[Index],
    positions: &Tensor,
    values: &Tensor,
    background: &Tensor,
) -> Result<Tensor> {
    let positions = match positions.rank() {
        0 | 1 => shape::reshape(graph, positions, &[positions.elements(), Index::ONE])?,
        _ => positions.expect_rank(2, "the indices")?.clone(),
    };
    let (background, values) =
        (shape::reshape(graph, background, &[])?, broadcast::to(graph, values, &positions.shape[..1])?);
    let start = broadcast::to(graph, &background, shape)?;
    Scatter::new(&start, &values, Combine::Replace).slices(graph, &positions, false)
}
