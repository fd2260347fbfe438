//! Turns a picture into the tensor that a port wants, and a tensor into a picture.

use std::io::Cursor;

use coco::{Error, Result, Scalar, Type};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageError, ImageFormat, ImageReader, Pixel, Rgba};
use modelc_compiler::stages::metadata;
use modelc_runtime::{Dim, Port};

use super::array::Array;
use super::normalisation::Normalisation;
use crate::arguments::{Layout, Pictures};
use crate::print;

/// Which axes of a tensor are a picture's. Any other is a batch, and comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Axes {
    row: usize,
    column: usize,
    channel: Option<usize>,
}

impl Axes {
    /// `shape` has `None` for an open dimension. Unless `layout` says, the channels are the axis that can be a colour's.
    fn find(shape: &[Option<usize>], layout: Option<Layout>) -> Option<Self> {
        let rank = Some(shape.len()).filter(|rank| (2..=4).contains(rank))?;
        let grey = Self { row: rank - 2, column: rank - 1, channel: None };
        if rank == 2 {
            return Some(grey);
        }
        let first = Self { channel: Some(rank - 3), ..grey };
        let last = Self { row: rank - 3, column: rank - 2, channel: Some(rank - 1) };
        Some(match (layout, shape[rank - 3], shape[rank - 1]) {
            (Some(Layout::Nchw), ..) => first,
            (Some(Layout::Nhwc), ..) | (_, _, Some(3)) => last,
            (_, Some(3), _) => first,
            (_, _, Some(1 | 4)) => last,
            (_, Some(1 | 4), _) => first,
            (_, None, _) if rank == 3 => grey,
            (_, Some(a), Some(b)) => {
                if a < b {
                    first
                } else {
                    last
                }
            }
            _ => return None,
        })
    }

    fn channels(self, shape: &[usize]) -> usize {
        self.channel.map_or(1, |axis| shape[axis])
    }

    /// The distance, in elements, between neighbours along the rows, the columns and the channels.
    fn strides(self, shape: &[usize]) -> [usize; 3] {
        [Some(self.row), Some(self.column), self.channel]
            .map(|axis| shape[axis.map_or(0, |axis| axis + 1)..].iter().product())
    }
}

/// An upright picture for one port. Sixteen bits a channel hold every source exactly.
pub struct Picture {
    pixels: ImageBuffer<Rgba<u16>, Vec<u16>>,
    axes: Axes,
    normalisation: Normalisation,
    bgr: bool,
}

const WHITE: f64 = u16::MAX as f64;

impl Picture {
    pub fn decode(file: &[u8], port: &Port, flags: &Pictures, stated: &metadata::Port) -> Result<Self> {
        let mut pixels = upright(file)
            .map_err(|error| match error {
                ImageError::Unsupported(_) => {
                    Error::invalid("it is neither a .npy file nor a PNG, JPEG, BMP or WebP picture")
                }
                ImageError::Limits(_) => Error::unsupported("the picture is too large"),
                _ => Error::invalid(format!("a broken picture: {error}")),
            })?
            .into_rgba16();
        let shape: Vec<_> = port.dims.iter().map(|dim| if let Dim::Fixed(n) = dim { Some(*n) } else { None }).collect();
        let channels = |axes: &Axes| axes.channel.map_or(Some(1), |axis| shape[axis]);
        let Some(axes) =
            Axes::find(&shape, flags.layout).filter(|axes| matches!(channels(axes), None | Some(1 | 3 | 4)))
        else {
            let (name, shape) = (&port.name, print::shape(&port.dims));
            let advice = "give a .npy file, or say with --layout where its 1, 3 or 4 channels are";
            return Err(Error::usage(format!(
                "input `{name}`, of shape {shape}, is not shaped like a picture; {advice}"
            )));
        };
        if channels(&axes) != Some(4) {
            // What is transparent shows as white, whatever colour lies hidden there.
            for Rgba([colours @ .., alpha]) in pixels.pixels_mut() {
                let cover = f64::from(*alpha) / WHITE;
                *colours = colours.map(|colour| (f64::from(colour) * cover + WHITE * (1.0 - cover)).round() as u16);
            }
        }
        Ok(Self {
            pixels,
            axes,
            normalisation: Normalisation::choose(port, flags, stated)?,
            bgr: is_bgr(flags, stated),
        })
    }

    /// The extent that suits an open axis.
    pub fn extent(&self, axis: usize, stride: usize) -> usize {
        let rounded = |size: u32| ((size as usize + stride / 2) / stride).max(1) * stride;
        match axis {
            _ if axis == self.axes.row => rounded(self.pixels.height()),
            _ if axis == self.axes.column => rounded(self.pixels.width()),
            _ if Some(axis) == self.axes.channel => 3,
            _ => 1,
        }
    }

    /// Stretches the picture to `shape`, and repeats it over the batch.
    pub fn to_array(&self, port: &Port, shape: Vec<usize>) -> Result<Array> {
        let channels = self.axes.channels(&shape);
        let (height, width) = (shape[self.axes.row], shape[self.axes.column]);
        if height.max(width) > 1 << 15 || !matches!(channels, 1 | 3 | 4) {
            return Err(Error::usage(format!("a picture cannot fill the shape {}", print::shape(shape))));
        }
        self.normalisation.check(port, channels)?;
        let pixels = imageops::resize(&self.pixels, width as u32, height as u32, FilterType::Triangle);
        let [row, column, channel] = self.axes.strides(&shape);
        Array::build(port, shape, |number| {
            let pixel = pixels.get_pixel((number / column % width) as u32, (number / row % height) as u32);
            let channel = number / channel % channels;
            let level = if channels == 1 { pixel.to_luma()[0] } else { pixel[colour(channel, self.bgr)] };
            self.normalisation.element(f64::from(level) / WHITE, channel)
        })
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

fn is_bgr(flags: &Pictures, stated: &metadata::Port) -> bool {
    flags.bgr || stated.bgr && !flags.rgb
}

/// The place in a red-green-blue pixel of a tensor's channel, and the reverse.
fn colour(channel: usize, bgr: bool) -> usize {
    if bgr && channel < 3 { 2 - channel } else { channel }
}

/// Draws the first of a batch. One, three or four channels are grey, colour, or colour with alpha; any other number
/// are classes, and each pixel's highest is drawn as a level of grey.
pub fn draw(array: &Array, format: ImageFormat, flags: &Pictures, stated: &metadata::Port) -> Result<Vec<u8>> {
    let (shape, bgr) = (&array.shape, is_bgr(flags, stated));
    let refusal = |why: &dyn std::fmt::Display| {
        Error::usage(format!("cannot draw an output of shape {}: {why}; save it as .npy", print::shape(shape)))
    };
    let axes = Axes::find(&shape.iter().copied().map(Some).collect::<Vec<_>>(), flags.layout);
    let axes = axes.filter(|_| !array.bytes.is_empty()).ok_or_else(|| refusal(&"it is not shaped like a picture"))?;
    let ([row, column, channel], channels, reals) = (axes.strides(shape), axes.channels(shape), array.reals());
    let value = |x: u32, y: u32, c: usize| reals[y as usize * row + x as usize * column + c * channel];
    let [black, white] = flags.output_range.unwrap_or_else(|| drawn_range(array, &reals));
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
