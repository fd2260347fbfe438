//! Gives each input its values: from an array, from raw bytes, from a picture, or from a seed.

use coco::{Error, Result, Scalar};
use modelc_runtime::{Dim, Port};
use oorandom::Rand64;

use super::array::{Array, element_type, encode};
use super::extents::Extents;
use super::picture::Picture;
use super::samples::{Origin, has_extension};
use super::{npy, raw};
use crate::arguments::Pictures;
use crate::print;

/// The extent of an open dimension, other than a batch, that nothing decides. It survives six halvings.
const SEEDED_EXTENT: usize = 64;

pub struct Input<'a> {
    port: &'a Port,
    source: Source,
}

/// In the order in which sources get to decide open dimensions.
enum Source {
    Array(Array),
    Picture(Picture),
    Seed,
}

/// What decides the values of the inputs that are not given.
#[derive(Clone, Copy, Default)]
pub struct Seeds<'a> {
    pub seed: u64,
    /// For each input, the size of the table that it indexes, where that is known.
    pub tables: &'a [Option<u64>],
}

/// What a port takes, for messages.
pub fn describe(port: &Port) -> String {
    format!("input `{}`, which is {}{}", port.name, port.dtype, print::shape(&port.dims))
}

impl<'a> Input<'a> {
    pub fn read(port: &'a Port, origin: Option<&Origin>, extents: &Extents, pictures: &Pictures) -> Result<Self> {
        let Some(origin) = origin else { return Ok(Self { port, source: Source::Seed }) };
        let file = origin.read()?;
        // Raw bytes may start as a picture does, so there the name decides.
        let source = if file.starts_with(npy::MAGIC) {
            let array = npy::decode(&file).map_err(|error| error.within(format_args!("for {}", describe(port))));
            array.and_then(|array| fit(&array, port)).map(Source::Array)
        } else if has_extension(&origin.path, &["bin", "raw"]) {
            raw::decode(file, port, extents).map(Source::Array)
        } else if image::guess_format(&file).is_ok() {
            Picture::decode(&file, port, pictures).map(Source::Picture)
        } else {
            let neither = "it is neither a .npy file nor a PNG, JPEG, BMP or WebP picture";
            let array = raw::decode(file, port, extents);
            array.map(Source::Array).map_err(|error| Error::invalid(format!("{neither}, and {error}")))
        };
        Ok(Self { port, source: source.map_err(|error| error.within(origin))? })
    }
}

/// A picture that decides an open dimension is resized to the nearest multiple of `stride`.
pub fn values(
    inputs: &[Input],
    mut extents: Extents,
    stride: usize,
    pictures: &Pictures,
    seeds: Seeds,
) -> Result<Vec<Array>> {
    let mut order: Vec<_> = inputs.iter().collect();
    order.sort_by_key(|input| (matches!(input.source, Source::Seed), matches!(input.source, Source::Picture(_))));
    let mut shape = |input: &Input| {
        extents.choose(input.port, |axis| match &input.source {
            Source::Array(array) => array.shape[axis],
            Source::Picture(picture) => picture.extent(axis, stride),
            Source::Seed if axis == 0 => 1,
            Source::Seed => SEEDED_EXTENT,
        })
    };
    order.into_iter().for_each(|input| drop(shape(input)));

    let mut random = Rand64::new(seeds.seed.into());
    let values = |(number, input): (usize, &Input)| match &input.source {
        Source::Array(array) => match shape(input) {
            allowed if allowed == array.shape => Ok(array.clone()),
            allowed => {
                let (name, given, allowed) = (&input.port.name, print::shape(&array.shape), print::shape(allowed));
                Err(Error::usage(format!("`{name}` is given as {given}, but flags or other inputs need {allowed}")))
            }
        },
        Source::Picture(picture) => picture.to_array(input.port, shape(input), pictures),
        Source::Seed => seeded(input.port, shape(input), seeds.tables.get(number).copied().flatten(), &mut random),
    };
    inputs.iter().enumerate().map(values).collect()
}

/// An index lies within its table. Other floats lie between -1 and 1, and bytes anywhere. Wider integers may be indices
/// all the same, so they are 0 or 1.
fn seeded(port: &Port, shape: Vec<usize>, table: Option<u64>, random: &mut Rand64) -> Result<Array> {
    let ty = element_type(port)?;
    let table = table.map(|size| size.min((Scalar::highest(ty).to_f64() as u64).saturating_add(1)));
    Array::build(port, shape, |_| match ty {
        _ if let Some(size) = table => Scalar::from_f64(ty, random.rand_range(0..size) as f64),
        _ if ty.is_float() => Scalar::from_f64(ty, random.rand_float() * 2.0 - 1.0),
        _ if ty.is_integer() && (ty.bytes() == 1 || port.quantisation.is_some()) => {
            Scalar::from_bits(ty, random.rand_u64())
        }
        _ => Scalar::from_bits(ty, random.rand_range(0..2)),
    })
}

/// Gives an array the port's type, and the batch of one that it may lack. Floats are rounded to a float port and
/// quantised for a quantised one; any other change of value is refused.
fn fit(array: &Array, port: &Port) -> Result<Array> {
    let ty = element_type(port)?;
    let mut shape = array.shape.clone();
    if shape.len() + 1 == port.dims.len() {
        shape.insert(0, 1);
    }
    let fits = |(dim, extent): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != extent);
    if shape.len() != port.dims.len() || !port.dims.iter().zip(&shape).all(fits) {
        let given = print::shape(&array.shape);
        return Err(Error::usage(format!("it is {}{given}, which does not fit {}", array.ty, describe(port))));
    }
    if array.ty.is_float() && port.quantisation.is_some() {
        return Array::build(port, shape, |number| encode(ty, port.quantisation, array.element(number).to_f64()));
    }
    let changes = |element: &Scalar| !ty.is_float() && element.cast(ty).to_f64() != element.to_f64();
    if let Some(element) = array.elements().find(changes).map(Scalar::to_f64) {
        let given = format!("{}{}", array.ty, print::shape(&array.shape));
        return Err(Error::usage(format!("it is {given} and holds {element}, which does not fit {}", describe(port))));
    }
    Array::build(port, shape, |number| array.element(number).cast(ty))
}
