//! Loads at coordinates that come from data.

use coco::expr::Lookup;
use coco::index::Var;
use coco::{Expr, Index, Result, Type};

use super::{Graph, Tensor};

/// One coordinate of an access.
#[derive(Clone)]
pub(crate) enum Place {
    /// Always lies within its axis.
    Known(Index),
    /// An integer that fails the run if it lies outside its axis, even where a `Select` discards the element.
    Found(Expr),
}

impl From<Index> for Place {
    fn from(index: Index) -> Place {
        Place::Known(index)
    }
}

impl From<Expr> for Place {
    fn from(value: Expr) -> Place {
        Place::Found(value)
    }
}

/// The indices and lookups of an access to a tensor of this shape.
pub(crate) fn resolve(shape: &[Index], places: impl IntoIterator<Item = Place>) -> (Vec<Index>, Vec<Lookup>) {
    let mut lookups = Vec::new();
    let index = |(place, extent): (Place, &Index)| match place {
        Place::Known(index) => index,
        Place::Found(value) => {
            lookups.push(Lookup { value: value.cast(Type::I64), extent: extent.clone() });
            Var::Lookup(lookups.len() - 1).into()
        }
    };
    (places.into_iter().zip(shape).map(index).collect(), lookups)
}

/// An element, in its stored type.
pub(crate) fn fetch(tensor: &Tensor, places: impl IntoIterator<Item = Place>) -> Expr {
    let (indices, lookups) = resolve(&tensor.shape, places);
    tensor.look_up(indices, lookups)
}

/// [`fetch`] at a list of indices and expressions.
macro_rules! at {
    ($tensor:expr $(, $place:expr)*) => {
        $crate::graph::subscript::fetch(&$tensor, [$($crate::graph::subscript::Place::from($place.clone())),*])
    };
}
pub(crate) use at;

/// The element of a tensor that must have exactly one, in the given type.
pub(crate) fn only(graph: &mut Graph, tensor: &Tensor, ty: Type, what: &str) -> Result<Expr> {
    graph.require_equal(&tensor.elements(), &Index::ONE, &format!("{what} is not one number"))?;
    Ok(graph.load(tensor, vec![Index::ZERO; tensor.rank()]).cast(ty))
}
