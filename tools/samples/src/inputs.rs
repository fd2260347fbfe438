//! Gives each input its values: from an array, from raw bytes, from a picture, from a sound, or from a seed.

use coco::{Error, Result, Scalar};
use fastrand::Rng;
use modelc_runtime::{Dim, Port};
use ops::metadata;

use crate::array::{Array, element_type, encode};
use crate::extents::Extents;
use crate::list;
use crate::listing::{Origin, has_extension};
use crate::picture::Picture;
use crate::seeded::{self, Distribution, Seeds};
use crate::sound::{self, Sound};
use crate::{Reader, Reading};
use crate::{npy, raw};

pub const UNKNOWN: &str = "it is neither a .npy file nor a WAV file nor a PNG, JPEG, BMP or WebP picture";

pub struct Input<'a> {
    port: &'a Port,
    source: Source,
}

enum Source {
    Array(Array),
    Picture(Picture),
    Sound(Sound),
    Seed,
}

/// What a port takes, for messages.
pub fn describe(port: &Port) -> String {
    format!("input `{}`, which is {}{}", port.name, port.dtype, list(&port.dims))
}

impl<'a> Input<'a> {
    pub fn read(
        port: &'a Port,
        origin: Option<&Origin>,
        extents: &Extents,
        reading: &Reading,
        stated: &metadata::Port,
    ) -> Result<Self> {
        let Some(origin) = origin else { return Ok(Self { port, source: Source::Seed }) };
        let file = origin.read()?;
        // Raw bytes may start as a picture does, so there the name decides.
        let source = if file.starts_with(npy::MAGIC) {
            let array = npy::decode(&file).map_err(|error| error.within(format_args!("for {}", describe(port))));
            array.and_then(|array| fit(&array, port)).map(Source::Array)
        } else if has_extension(&origin.path, &["bin", "raw"]) {
            raw::decode(file, port, extents).map(Source::Array)
        } else if sound::recognise(&file) {
            Sound::decode(&file, port, reading.sample_rate.or(stated.sample_rate)).map(Source::Sound)
        } else if image::guess_format(&file).is_ok() {
            Picture::decode(&file, port, &reading.pictures, stated).map(Source::Picture)
        } else {
            let array = raw::decode(file, port, extents);
            array.map(Source::Array).map_err(|error| Error::invalid(format!("{UNKNOWN}, and {error}")))
        };
        let source = source.map_err(|error| error.within(origin))?;
        // Whether axes of one name must agree is for the library to say.
        if let Source::Array(array) = &source
            && let allowed = extents.nearest(port, &array.shape)
            && allowed != array.shape
        {
            let (name, given, allowed) = (&port.name, list(&array.shape), list(allowed));
            return Err(Error::usage(format!("`{name}` is given as {given}, but the flags need {allowed}")));
        }
        Ok(Self { port, source })
    }
}

/// Fixes open dimensions from the arrays' shapes, and then from sounds, and pictures' sizes in multiples of `stride`.
pub fn resolve_extents(inputs: &[Input], mut extents: Extents, stride: usize) -> Extents {
    for input in inputs {
        if let Source::Array(array) = &input.source {
            extents.choose(input.port, |axis| array.shape[axis]);
        }
    }
    for input in inputs {
        match &input.source {
            Source::Picture(picture) => extents.choose(input.port, |axis| picture.extent(axis, stride)),
            Source::Sound(sound) => extents.choose(input.port, |axis| sound.extent(axis)),
            _ => continue,
        };
    }
    extents
}

pub fn values(
    inputs: &[Input],
    shapes: &[Vec<usize>],
    seeds: Seeds,
    distribution: Distribution,
    reader: &Reader,
) -> Result<Vec<Array>> {
    let mut random = Rng::with_seed(seeds.seed);
    let values = |(number, (input, shape)): (usize, (&Input, &Vec<usize>))| match &input.source {
        Source::Array(array) => Ok(array.clone()),
        Source::Picture(picture) => picture.to_array(input.port, shape.clone(), reader),
        Source::Sound(sound) => sound.to_array(input.port, shape.clone()),
        Source::Seed => seeded::array(
            input.port,
            shape.clone(),
            seeds.tables.get(number).copied().flatten(),
            distribution,
            &mut random,
        ),
    };
    inputs.iter().zip(shapes).enumerate().map(values).collect()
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
        let given = list(&array.shape);
        return Err(Error::usage(format!("it is {}{given}, which does not fit {}", array.ty, describe(port))));
    }
    if array.ty.is_float() && port.quantisation.is_some() {
        return Array::build(port, shape, |number| encode(ty, port.quantisation, array.element(number).to_f64()));
    }
    let changes = |element: &Scalar| !ty.is_float() && element.cast(ty).to_f64() != element.to_f64();
    if let Some(element) = array.elements().find(changes).map(Scalar::to_f64) {
        let given = format!("{}{}", array.ty, list(&array.shape));
        return Err(Error::usage(format!("it is {given} and holds {element}, which does not fit {}", describe(port))));
    }
    Array::build(port, shape, |number| array.element(number).cast(ty))
}
