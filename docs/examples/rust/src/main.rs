//! `cutout PHOTO OUT.png`: makes all but the person transparent.

use image::imageops::{FilterType, resize};
use image::{GrayImage, Luma};
use modelc_runtime::Options;
use modelc_runtime::ndarray::ArrayView3;

modelc_runtime::include_model!(mod selfie);

/// The width and height of the mask that the model gives.
const SIDE: usize = 256;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, photo, out] = std::env::args_os().collect::<Vec<_>>().try_into().or(Err("usage: cutout PHOTO OUT.png"))?;
    let mut photo = image::open(photo)?.into_rgba8();
    let pixels = ArrayView3::from_shape((photo.height() as usize, photo.width() as usize, 4), photo.as_raw())?;

    let mut model = selfie::Model::new(&Options::default())?;
    let person = model.run(selfie::Inputs { input_1: pixels })?.activation_10;

    let opacity = |x, y| Luma([(person[[0, y as usize, x as usize, 0]] * 255.0).round() as u8]);
    let mask = GrayImage::from_fn(SIDE as u32, SIDE as u32, opacity);
    let mask = resize(&mask, photo.width(), photo.height(), FilterType::Triangle);
    photo.pixels_mut().zip(mask.pixels()).for_each(|(pixel, opacity)| pixel[3] = opacity[0]);
    Ok(photo.save(out)?)
}
