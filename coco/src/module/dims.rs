//! A function's dimensions. Every branch and loop adds some, so the list can be long, and its bounds are cached.

use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use crate::index::Bounds;

/// A number that is known only at run time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dim {
    pub name: Option<String>,
    pub min: i64,
    pub max: i64,
    /// Whether [`Control::Define`](super::Control::Define) gives its value. Otherwise it is open: a whole extent of at
    /// least one input. The open dimensions come first.
    pub defined: bool,
}

impl Dim {
    /// The greatest extent of a dimension that has no bound of its own.
    pub const LIMIT: i64 = i32::MAX as i64;
}

/// A `Vec<Dim>` with a cache of its bounds, which any mutable access clears.
#[derive(Clone, Debug, Default)]
pub struct Dims(Vec<Dim>, OnceLock<Bounds>);

impl Dims {
    pub fn bounds(&self) -> Bounds {
        self.1.get_or_init(|| self.iter().map(|dim| (dim.min, dim.max)).collect()).clone()
    }
}

impl From<Vec<Dim>> for Dims {
    fn from(dims: Vec<Dim>) -> Dims {
        Dims(dims, OnceLock::new())
    }
}

impl PartialEq for Dims {
    fn eq(&self, other: &Dims) -> bool {
        self.0 == other.0
    }
}

impl Deref for Dims {
    type Target = Vec<Dim>;

    fn deref(&self) -> &Vec<Dim> {
        &self.0
    }
}

impl DerefMut for Dims {
    fn deref_mut(&mut self) -> &mut Vec<Dim> {
        self.1.take();
        &mut self.0
    }
}
