//! Turns a picture into the tensor that a port wants, and a tensor into a picture.

use std::io::Cursor;

use coco::{Error, Result, Scalar, Type};
use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgba};
use modelc_runtime::{Dim, Port};
use ops::metadata;
use ops::picture::{Axes, Format, Layout, Preparation, Style};

use crate::array::{Array, element_type, steps};
use crate::inputs::UNKNOWN;
use crate::{Reader, list};

/// An upright picture for one port.
pub struct Picture {
    frame: Array,
    format: Format,
    preparation: Preparation,
    /// Whether the port takes such frames as they are.
    is_ready: bool,
}

const WHITE: f64 = u16::MAX as f64;

impl Picture {
    pub fn decode(file: &[u8], port: &Port, style: &Style, stated: &metadata::Port) -> Result<Self> {
        let picture = upright(file).map_err(|error| match error {
            ImageError::Unsupported(_) => Error::invalid(UNKNOWN),
            ImageError::Limits(_) => Error::unsupported("the picture is too large"),
            _ => Error::invalid(format!("a broken picture: {error}")),
        })?;
        let shape: Vec<_> = port.dims.iter().map(|dim| if let Dim::Fixed(n) = dim { Some(*n) } else { None }).collect();
        let elements = (element_type(port)?, port.quantisation.map(|_| steps(port.quantisation).into()));
        // A library that takes frames has the flags inside it.
        let plain = Style { layout: Some(Layout::Nhwc), ..Style::default() };
        let style = if stated.frame.is_some() { &plain } else { style };
        let preparation = Preparation::new(&port.name, elements, &shape, style, stated)?;
        let sees_alpha = preparation.has_alpha() && stated.frame.as_ref().is_none_or(|frame| frame.alpha);
        let sides = [picture.height(), picture.width()].map(|side| side as usize);
        let (ty, format, bytes) = match picture.color() {
            ColorType::L8 => (Type::U8, Format::Grey, picture.into_bytes()),
            ColorType::Rgb8 => (Type::U8, Format::Rgb, picture.into_bytes()),
            // Sixteen bits a channel hold every other source exactly.
            _ => {
                let mut pixels = picture.into_rgba16();
                // What is transparent shows as white, whatever colour lies hidden there.
                for Rgba([colours @ .., alpha]) in pixels.pixels_mut().filter(|_| !sees_alpha) {
                    let cover = f64::from(*alpha) / WHITE;
                    *colours = colours.map(|colour| (f64::from(colour) * cover + WHITE * (1.0 - cover)).round() as u16);
                }
                (Type::U16, Format::Rgba, bytemuck::cast_slice(&pixels).to_vec())
            }
        };
        let frame = Array::new(ty, vec![sides[0], sides[1], format.channels() as usize], bytes);
        let is_ready = ty == Type::U8 && stated.frame.as_ref().is_some_and(|frame| frame.format == format.name());
        Ok(Self { frame, format, preparation, is_ready })
    }

    /// The extent that suits an open axis.
    pub fn extent(&self, axis: usize, stride: usize) -> usize {
        let rounded = |side: usize| ((self.frame.shape[side] + stride / 2) / stride).max(1) * stride;
        self.preparation.axes.extent(axis, [0, 1].map(rounded))
    }

    /// Stretches the picture to `shape`, and repeats it over the batch.
    pub fn to_array(&self, port: &Port, shape: Vec<usize>, reader: &Reader) -> Result<Array> {
        if self.is_ready && shape == self.frame.shape {
            return Ok(self.frame.clone());
        }
        let axes = self.preparation.axes;
        let fits = [axes.row, axes.column].iter().all(|&side| (1..=1 << 15).contains(&shape[side]));
        if !fits || axes.channels(&shape) != self.preparation.channels() {
            return Err(Error::usage(format!("a picture cannot fill the shape {}", list(shape))));
        }
        let extents: Vec<i64> = shape.iter().map(|&extent| extent as i64).collect();
        let function = self.preparation.function(self.frame.ty, self.format, &extents)?;
        Ok(Array { quantisation: port.quantisation, ..reader.prepare(function, &self.frame)? })
    }
}

fn upright(file: &[u8]) -> image::ImageResult<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// The place in a red-green-blue pixel of a tensor's channel.
fn colour(channel: usize, bgr: bool) -> usize {
    if bgr && channel < 3 { 2 - channel } else { channel }
}

/// Draws the first of a batch. One, three or four channels are grey, colour, or colour with alpha; any other number
/// are classes, and each pixel's highest is drawn as a level of grey.
pub fn draw(
    array: &Array,
    format: ImageFormat,
    (style, range): (&Style, Option<[f64; 2]>),
    stated: &metadata::Port,
) -> Result<Vec<u8>> {
    let (shape, bgr) = (&array.shape, style.is_bgr(stated));
    let refusal = |why: &dyn std::fmt::Display| {
        Error::usage(format!("cannot draw an output of shape {}: {why}; save it as .npy", list(shape)))
    };
    let axes = Axes::find(&shape.iter().copied().map(Some).collect::<Vec<_>>(), style.layout);
    let axes = axes.filter(|_| !array.bytes.is_empty()).ok_or_else(|| refusal(&"it is not shaped like a picture"))?;
    let ([row, column, channel], channels, reals) = (axes.strides(shape), axes.channels(shape), array.reals());
    let value = |x: u32, y: u32, c: usize| reals[y as usize * row + x as usize * column + c * channel];
    let [black, white] = range.unwrap_or_else(|| drawn_range(array, &reals));
    let level = |x, y, c| ((value(x, y, c) - black) / (white - black) * 255.0).round() as u8;
    let class = |x, y| (0..channels).rev().max_by(|&a, &b| value(x, y, a).total_cmp(&value(x, y, b))).unwrap_or(0);
    let (width, height) = (shape[axes.column] as u32, shape[axes.row] as u32);
    let grey = |level: &dyn Fn(u32, u32) -> u8| image::GrayImage::from_fn(width, height, |x, y| [level(x, y)].into());
    let picture: DynamicImage = match channels {
        1 => grey(&|x, y| level(x, y, 0)).into(),
        3 => {
            image::RgbImage::from_fn(width, height, |x, y| [0, 1, 2].map(|c| level(x, y, colour(c, bgr))).into()).into()
        }
        4 => image::RgbaImage::from_fn(width, height, |x, y| [0, 1, 2, 3].map(|c| level(x, y, colour(c, bgr))).into())
            .into(),
        _ => grey(&|x, y| (class(x, y) * 255 / (channels - 1)) as u8).into(),
    };
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, format).map_err(|error| refusal(&error))?;
    Ok(file.into_inner())
}

fn drawn_range(array: &Array, reals: &[f64]) -> [f64; 2] {
    let finite = reals.iter().copied().filter(|real| real.is_finite());
    let (least, most) = finite.fold((f64::MAX, f64::MIN), |(least, most), real| (least.min(real), most.max(real)));
    match array.ty {
        // A probability may stray a rounding error past its bounds.
        _ if least >= -1e-3 && most <= 1.001 => [0.0, 1.0],
        Type::U8 | Type::I8 => [Scalar::lowest(array.ty), Scalar::highest(array.ty)].map(|limit| array.real(limit)),
        _ => [least, most],
    }
}
