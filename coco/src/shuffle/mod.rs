//! Shuffles: partial maps from the elements of one bag to those of another. They are stored as formulas, so their size
//! is independent of the bags'.

mod piece;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use piece::{Piece, Span};

use crate::index::{Var, map};
use crate::{BagId, Function, Index, Ranges};

/// Moves elements between two different bags of one type.
///
/// The methods that take element numbers need fixed extents; [`Shuffle::bind`] gives them.
#[derive(Clone, Debug, PartialEq)]
pub struct Shuffle {
    pub from: BagId,
    pub into: BagId,
    pub from_shape: Vec<Index>,
    pub into_shape: Vec<Index>,
    /// No two share a destination.
    pub pieces: Vec<Piece>,
    /// Irregular pairs, from a destination's element number to its source's. They override the pieces.
    pub table: BTreeMap<i64, i64>,
}

impl Shuffle {
    pub fn new(function: &Function, from: BagId, into: BagId, pieces: Vec<Piece>) -> Shuffle {
        let (from_shape, into_shape) = (function[from].shape.clone(), function[into].shape.clone());
        Shuffle { from, into, from_shape, into_shape, pieces, table: BTreeMap::new() }
    }

    /// The same Shuffle where the open dimensions have these values.
    pub fn bind(&self, dims: &[i64]) -> Shuffle {
        let bind = |index: &mut Index| {
            *index = index.substitute(&|var| if let Var::Dim(n) = var { Some(dims[n].into()) } else { None });
        };
        let mut bound = self.clone();
        bound.from_shape.iter_mut().chain(&mut bound.into_shape).for_each(bind);
        for piece in &mut bound.pieces {
            piece.spans.iter_mut().flat_map(|span| [&mut span.start, &mut span.count]).for_each(bind);
            piece.source.iter_mut().for_each(bind);
        }
        bound
    }

    /// The source of destination element `n`, if it has one.
    pub fn at(&self, n: i64) -> Option<i64> {
        self.table.get(&n).copied().or_else(|| self.in_pieces(n))
    }

    fn in_pieces(&self, n: i64) -> Option<i64> {
        if !(0..Index::product(&self.into_shape).fixed()?).contains(&n) {
            return None;
        }
        let coordinates = map::unflatten(&n.into(), &self.into_shape);
        let source = self.pieces.iter().find_map(|piece| piece.source_of(&coordinates))?;
        map::flatten(&source, &self.from_shape).fixed()
    }

    pub fn defined(&self, n: i64) -> bool {
        self.at(n).is_some()
    }

    /// The defined destinations, each once: those of each piece, then the irregular ones.
    pub fn range(&self) -> impl Iterator<Item = i64> {
        let regular = self.pieces.iter().flat_map(|piece| {
            let (counts, number) = (piece.counts(), map::flatten(&piece.destination(), &self.into_shape));
            let size = Index::product(&counts).fixed().unwrap_or(0);
            (0..size).filter_map(move |n| number.at(&map::unflatten(&n.into(), &counts)).fixed())
        });
        regular.chain(self.extra())
    }

    fn extra(&self) -> impl Iterator<Item = i64> {
        self.table.keys().copied().filter(|n| self.in_pieces(*n).is_none())
    }

    /// The number of defined destinations.
    pub fn size(&self) -> Index {
        let extra = Index::from(self.extra().count() as i64);
        self.pieces.iter().fold(extra, |size, piece| size + Index::product(&piece.counts()))
    }

    /// Makes element `from` the source of element `into`, in place of any other.
    pub fn insert(&mut self, from: i64, into: i64) {
        if self.in_pieces(into) == Some(from) {
            self.table.remove(&into);
        } else {
            self.table.insert(into, from);
        }
    }

    /// The pieces, then one for each irregular pair. Running them in this order is running the Shuffle.
    pub fn all_pieces(&self) -> Vec<Piece> {
        let pairs = self.table.iter().map(|(&into, &from)| {
            let spans = map::unflatten(&into.into(), &self.into_shape).into_iter();
            let source = map::unflatten(&from.into(), &self.from_shape);
            Piece { spans: spans.map(|start| Span { start, step: 1, count: Index::ONE }).collect(), source }
        });
        self.pieces.iter().cloned().chain(pairs).collect()
    }

    /// The only piece, if there is one and no irregular pair.
    pub fn single(&self) -> Option<&Piece> {
        if let ([piece], true) = (&self.pieces[..], self.table.is_empty()) { Some(piece) } else { None }
    }

    /// Whether each element keeps its coordinates.
    pub fn is_identity(&self) -> bool {
        self.table.is_empty() && self.pieces.iter().all(|piece| piece.source == piece.destination())
    }

    /// The source's coordinates in terms of the destination's, if one piece defines the whole destination.
    pub fn whole(&self) -> Option<&[Index]> {
        let piece = self.single()?;
        let covers = |(span, extent): (&Span, &Index)| span.start.is(0) && span.step == 1 && span.count == *extent;
        piece.spans.iter().zip(&self.into_shape).all(covers).then_some(&piece.source)
    }

    /// Whether every element keeps its row-major number.
    pub fn is_reshape(&self) -> bool {
        let (ranges, own) = (Ranges::default().with_axes(&self.into_shape), map::identity(self.into_shape.len()));
        let keeps =
            |source| ranges.equal(&map::flatten(source, &self.from_shape), &map::flatten(&own, &self.into_shape));
        Index::product(&self.from_shape) == Index::product(&self.into_shape) && self.whole().is_some_and(keeps)
    }
}
