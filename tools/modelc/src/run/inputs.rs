//! Gives each input its values: from an array, from a picture, or from a seed.

use std::path::Path;

use coco::{Error, Result, Scalar};
use modelc_runtime::{Dim, Port};
use oorandom::Rand64;

use super::array::{Array, element_type, encode};
use super::extents::Extents;
use super::npy;
use super::picture::Picture;
use crate::arguments::{Pictures, Run};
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

impl<'a> Input<'a> {
    pub fn read(port: &'a Port, path: Option<&Path>, pictures: &Pictures) -> Result<Self> {
        let Some(path) = path else { return Ok(Self { port, source: Source::Seed }) };
        let file = files::read(path)?;
        let source = match file.starts_with(npy::MAGIC) {
            true => npy::decode(&file).and_then(|array| fit(&array, port)).map(Source::Array),
            false => Picture::decode(&file, port, pictures).map(Source::Picture),
        };
        Ok(Self { port, source: source.map_err(|error| error.within(path.display()))? })
    }
}

/// A picture that decides an open dimension is resized to the nearest multiple of `stride`.
pub fn values(inputs: &[Input], mut extents: Extents, stride: usize, arguments: &Run) -> Result<Vec<Array>> {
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

    let mut random = Rand64::new(arguments.seed.into());
    let values = |input: &Input| match &input.source {
        Source::Array(array) => match shape(input) {
            allowed if allowed == array.shape => Ok(array.clone()),
            allowed => {
                let (name, given, allowed) = (&input.port.name, print::shape(&array.shape), print::shape(allowed));
                Err(Error::usage(format!("`{name}` is given as {given}, but flags or other inputs need {allowed}")))
            }
        },
        Source::Picture(picture) => picture.to_array(input.port, shape(input), &arguments.pictures),
        Source::Seed => seeded(input.port, shape(input), &mut random),
    };
    inputs.iter().map(values).collect()
}

/// Floats lie between -1 and 1, and bytes anywhere. Wider integers are often indices, so they are 0 or 1.
fn seeded(port: &Port, shape: Vec<usize>, random: &mut Rand64) -> Result<Array> {
    let ty = element_type(port)?;
    Array::build(port, shape, |_| match ty {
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
        let (given, wanted) = (print::shape(&array.shape), print::shape(&port.dims));
        return Err(Error::usage(format!("its shape is {given}, but input `{}` is {wanted}", port.name)));
    }
    if array.ty.is_float() && port.quantisation.is_some() {
        return Array::build(port, shape, |number| encode(ty, port.quantisation, array.element(number).to_f64()));
    }
    let changes = |element: &Scalar| !ty.is_float() && element.cast(ty).to_f64() != element.to_f64();
    if let Some(element) = array.elements().find(changes) {
        return Err(Error::usage(format!("it holds {element}, which does not fit input `{}`, of {ty}", port.name)));
    }
    Array::build(port, shape, |number| array.element(number).cast(ty))
}
