//! Lists of tensors whose length only the run knows.

use coco::{Dim, Error, Index, Op, Result, Scalar, Type};

use crate::control::uses_first;
use crate::graph::expr::{int64, less};
use crate::graph::{Graph, Tensor, axis_of};
use crate::padding::{self, Border};
use crate::reduction::{Reduction, reduce};
use crate::slicing::{self, Slice};
use crate::{compaction, shape};

/// What the tensors of a list have in common.
#[derive(Clone, PartialEq)]
pub struct Items {
    ty: Type,
    /// `None` for a *ragged* axis, along which they may differ.
    shape: Vec<Option<Index>>,
}

impl Items {
    pub fn of(x: &Tensor) -> Items {
        Items { ty: x.ty, shape: x.shape.iter().cloned().map(Some).collect() }
    }

    pub fn join(&self, other: &Items) -> Result<Items> {
        ensure!(self.ty == other.ty, "a sequence mixes element types");
        if self.shape.len() != other.shape.len() {
            return Err(Error::unsupported("the tensors of a sequence of open length must have one rank"));
        }
        let shape = self.shape.iter().zip(&other.shape).map(|(a, b)| a.clone().filter(|_| a == b)).collect();
        Ok(Items { ty: self.ty, shape })
    }

    /// Makes ragged each axis whose extent is defined inside a block, before which there were this many
    /// [`Graph::dimensions`].
    pub fn outside(mut self, dimensions: usize) -> Items {
        self.shape.iter_mut().for_each(|extent| drop(extent.take_if(|extent| !uses_first(extent, dimensions))));
        self
    }
}

#[derive(Clone)]
pub struct List {
    pub items: Items,
    /// The tensors along a first axis, padded along the ragged ones.
    pub rows: Tensor,
    /// The shape of each, as a row.
    pub shapes: Tensor,
}

impl List {
    pub fn new(graph: &mut Graph, items: Items, tensors: &[Tensor]) -> Result<List> {
        let extents = items.shape.iter().map(|extent| extent.clone().unwrap_or_default());
        let shape: Vec<Index> = [Index::ZERO].into_iter().chain(extents).collect();
        let rows = graph.filled(&shape, Scalar::zero(items.ty))?;
        let shapes = graph.list(Type::I64, &[0, items.shape.len() as i64], [])?;
        tensors.iter().try_fold(List { items, rows, shapes }, |list, x| list.insert(graph, list.length(), x))
    }

    /// The slices of a tensor along its first axis.
    pub fn of_rows(graph: &mut Graph, rows: &Tensor) -> Result<List> {
        let shape = shape::list(graph, Type::I64, &rows.shape[1..])?;
        let shapes = graph.view(&shape, &[rows.shape[0].clone(), shape.shape[0].clone()], vec![Index::axis(1)])?;
        let items = Items { ty: rows.ty, shape: rows.shape[1..].iter().cloned().map(Some).collect() };
        Ok(List { items, rows: rows.clone(), shapes })
    }

    pub fn length(&self) -> &Index {
        &self.rows.shape[0]
    }

    /// A position that may count from the back, as one from the front.
    fn position(&self, graph: &mut Graph, given: &Index, places: &Index) -> Result<Index> {
        let slice = slicing::check(graph, Slice::at(self.length(), given), places)?;
        Ok(graph.canonical(&slice.start))
    }

    pub fn at(&self, graph: &mut Graph, position: &Index) -> Result<Tensor> {
        let position = self.position(graph, position, self.length())?;
        let row = slicing::pick(graph, &self.rows, 0, position.clone())?;
        let shape = slicing::pick(graph, &self.shapes, 0, position)?;
        let mut slices: Vec<Slice> = row.shape.iter().map(Slice::whole).collect();
        for axis in self.ragged() {
            slices[axis].count = extent(graph, &shape, axis)?.lesser(&row.shape[axis]);
        }
        slicing::slice(graph, &row, &slices)
    }

    pub fn insert(&self, graph: &mut Graph, position: &Index, x: &Tensor) -> Result<List> {
        let items = self.items.join(&Items::of(x))?;
        let position = self.position(graph, position, &(self.length() + 1))?;
        let room: Vec<Index> = self.rows.shape[1..].iter().zip(&x.shape).map(|(a, b)| a.greater(b)).collect();
        let (row, shape) = (shape::unsqueeze(graph, x, &[0])?, shape::list(graph, Type::I64, &x.shape)?);
        let (row, shape) = (padded(graph, &row, &room)?, shape::unsqueeze(graph, &shape, &[0])?);
        let rows = padded(graph, &self.rows, &room)?;
        let rows = splice(graph, &rows, &position, Some(&row))?;
        Ok(List { items, rows, shapes: splice(graph, &self.shapes, &position, Some(&shape))? })
    }

    pub fn erase(&self, graph: &mut Graph, position: &Index) -> Result<List> {
        let position = self.position(graph, position, self.length())?;
        let (rows, shapes) =
            (splice(graph, &self.rows, &position, None)?, splice(graph, &self.shapes, &position, None)?);
        Ok(List { items: self.items.clone(), rows, shapes })
    }

    /// Joins the tensors along a new axis.
    pub fn stack(&self, graph: &mut Graph, axis: i64) -> Result<Tensor> {
        let rows = self.evened(graph, None)?;
        shape::move_axis(graph, &rows, 0, rows.axis(axis)?)
    }

    pub fn concat(&self, graph: &mut Graph, axis: i64) -> Result<Tensor> {
        let axis = axis_of(axis, self.items.shape.len())?;
        let rows = self.evened(graph, Some(axis))?;
        let rows = shape::move_axis(graph, &rows, 0, axis)?;
        let mut shape = rows.shape.clone();
        shape[axis] = shape.remove(axis) * self.rows.shape[axis + 1].clone();
        let joined = shape::reshape(graph, &rows, &shape)?;
        if self.items.shape[axis].is_some() {
            return Ok(joined);
        }
        let own = graph.load(&self.shapes, vec![Index::axis(0), (axis as i64).into()]);
        let filled = graph.compute(&rows.shape[axis..axis + 2], less(int64(Index::axis(1)), own))?;
        let filled = shape::reshape(graph, &filled, &shape[axis..=axis])?;
        compaction::compress(graph, &joined, &filled, Some(axis as i64))
    }

    fn ragged(&self) -> impl Iterator<Item = usize> {
        (0..self.items.shape.len()).filter(|&axis| self.items.shape[axis].is_none())
    }

    /// The rows without their padding, along every axis but one. The tensors must agree along those.
    fn evened(&self, graph: &mut Graph, except: Option<usize>) -> Result<Tensor> {
        let mut slices: Vec<Slice> = self.rows.shape.iter().map(Slice::whole).collect();
        for axis in self.ragged().filter(|axis| Some(*axis) != except) {
            graph.require_order(&Index::ONE, self.length(), "the sequence is empty")?;
            let [least, most] = [Op::Min, Op::Max].map(|op| {
                let shape = reduce(graph, &self.shapes, Reduction::Fold(op), &[0], false)?;
                extent(graph, &shape, axis)
            });
            let least = least?;
            graph.require_equal(&least, &most?, "the tensors differ along another axis than they are joined on")?;
            slices[axis + 1].count = least.lesser(&self.rows.shape[axis + 1]);
        }
        slicing::slice(graph, &self.rows, &slices)
    }
}

fn extent(graph: &mut Graph, shape: &Tensor, axis: usize) -> Result<Index> {
    let extent = slicing::pick(graph, shape, 0, (axis as i64).into())?;
    graph.define_one(&extent, 0, Dim::LIMIT)
}

/// The rows, each with this shape.
fn padded(graph: &mut Graph, rows: &Tensor, room: &[Index]) -> Result<Tensor> {
    if rows.shape[1..] == *room {
        return Ok(rows.clone());
    }
    let pads = rows.shape[1..].iter().zip(room).map(|(own, room)| (Index::ZERO, room - own));
    let pads: Vec<_> = [Default::default()].into_iter().chain(pads).collect();
    padding::pad(graph, rows, &pads, Border::Constant(None))
}

/// Puts a row in at the position, or else takes out the one that is there.
fn splice(graph: &mut Graph, rows: &Tensor, position: &Index, row: Option<&Tensor>) -> Result<Tensor> {
    let mut part =
        |start: Index, end: &Index| slicing::along(graph, rows, 0, Slice { count: end - &start, start, step: 1 });
    let (before, after) = (part(Index::ZERO, position)?, part(position + i64::from(row.is_none()), &rows.shape[0])?);
    slicing::concat(graph, &[Some(&before), row, Some(&after)].into_iter().flatten().collect::<Vec<_>>(), 0)
}
