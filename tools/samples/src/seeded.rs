//! Makes values for an input that is not given.

use coco::{Result, Scalar};
use fastrand::Rng;
use modelc_runtime::Port;

use crate::array::{Array, element_type};

/// What decides the values of the inputs that are not given.
#[derive(Clone, Copy, Default)]
pub struct Seeds<'a> {
    pub seed: u64,
    /// For each input, the size of the table that it indexes, where that is known.
    pub tables: &'a [Option<u64>],
}

/// Where the values lie. The later ones suit models that take a count, a scale or an index from an input.
#[derive(Clone, Copy, PartialEq)]
pub enum Distribution {
    /// Floats from -1 to 1, and bytes anywhere. Wider integers may be indices, so they are 0 or 1.
    Wide,
    /// Floats from 1 to 2, and integers 1.
    Positive,
    /// Floats from 0 to 1, and integers 0.
    Small,
}

impl Distribution {
    pub const ALL: [Self; 3] = [Self::Wide, Self::Positive, Self::Small];
}

/// An index lies within its table, and a quantised value anywhere, whatever the distribution.
pub fn array(
    port: &Port,
    shape: Vec<usize>,
    table: Option<u64>,
    distribution: Distribution,
    random: &mut Rng,
) -> Result<Array> {
    let (ty, least) = (element_type(port)?, f64::from(distribution == Distribution::Positive));
    let table = table.map(|size| size.min((Scalar::highest(ty).to_f64() as u64).saturating_add(1)));
    Array::build(port, shape, |_| match distribution {
        _ if let Some(size) = table => Scalar::from_f64(ty, random.u64(0..size) as f64),
        _ if ty.is_integer() && port.quantisation.is_some() => Scalar::from_bits(ty, random.u64(..)),
        Distribution::Wide if ty.is_float() => Scalar::from_f64(ty, random.f64() * 2.0 - 1.0),
        Distribution::Wide if ty.is_integer() && ty.bytes() == 1 => Scalar::from_bits(ty, random.u64(..)),
        Distribution::Wide => Scalar::from_bits(ty, random.u64(0..2)),
        _ => Scalar::from_f64(ty, if ty.is_float() { least + random.f64() } else { least }),
    })
}
