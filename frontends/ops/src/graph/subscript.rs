//! Subscripts of loads and stores, which may come from data.

use coco::expr::Lookup;
use coco::index::Var;
use coco::{Expr, Index, Result, Type};

use super::{Graph, Tensor};

/// One coordinate of an access.
#[derive(Clone)]
pub(crate) enum Subscript {
    /// Always lies within its axis.
    Static(Index),
    /// An integer that fails the run if it lies outside its axis, even where a `Select` discards the element.
    Dynamic(Expr),
}

impl From<Index> for Subscript {
    fn from(index: Index) -> Subscript {
        Subscript::Static(index)
    }
}

impl From<Expr> for Subscript {
    fn from(value: Expr) -> Subscript {
        Subscript::Dynamic(value)
    }
}

/// The indices and lookups of an access to a tensor of this shape.
pub(crate) fn resolve(shape: &[Index], subscripts: impl IntoIterator<Item = Subscript>) -> (Vec<Index>, Vec<Lookup>) {
    let mut lookups = Vec::new();
    let index = |(subscript, extent): (Subscript, &Index)| match subscript {
        Subscript::Static(index) => index,
        Subscript::Dynamic(value) => {
            lookups.push(Lookup { value: value.cast(Type::I64), extent: extent.clone() });
            Var::Lookup(lookups.len() - 1).into()
        }
    };
    (subscripts.into_iter().zip(shape).map(index).collect(), lookups)
}

/// An element, in its stored type.
pub(crate) fn fetch(tensor: &Tensor, subscripts: impl IntoIterator<Item = Subscript>) -> Expr {
    let (indices, lookups) = resolve(&tensor.shape, subscripts);
    tensor.look_up(indices, lookups)
}

/// The indices, with a position from data in place of that for one axis.
pub(crate) fn replacing(indices: Vec<Index>, axis: usize, position: Expr) -> Vec<Subscript> {
    let mut subscripts: Vec<Subscript> = indices.into_iter().map(Subscript::from).collect();
    subscripts[axis] = position.into();
    subscripts
}

/// [`fetch`] at a list of indices and expressions.
macro_rules! at {
    ($tensor:expr $(, $subscript:expr)*) => {
        $crate::graph::subscript::fetch(&$tensor, [$($crate::graph::subscript::Subscript::from($subscript.clone())),*])
    };
}
pub(crate) use at;

/// The element of a tensor that must have exactly one, in the given type.
pub(crate) fn require_scalar(graph: &mut Graph, tensor: &Tensor, ty: Type, what: &str) -> Result<Expr> {
    graph.require_equal(&tensor.elements(), &Index::ONE, &format!("{what} is not one number"))?;
    Ok(graph.load(tensor, vec![Index::ZERO; tensor.rank()]).cast(ty))
}
