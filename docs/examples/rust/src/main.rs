//! `cutout PHOTO OUT.png`: makes all but the person transparent.

use image::imageops::{FilterType, resize};
use image::{GrayImage, Luma};
use modelc_runtime::Options;
use modelc_runtime::ndarray::Array4;

modelc_runtime::include_model!(mod selfie);

/// The width and height that the model takes and gives.
const SIDE: usize = 256;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, photo, out] = std::env::args_os().collect::<Vec<_>>().try_into().or(Err("usage: cutout PHOTO OUT.png"))?;
    let mut photo = image::open(photo)?.into_rgba8();
    let small = resize(&photo, SIDE as u32, SIDE as u32, FilterType::Triangle);
    let pixels = Array4::from_shape_fn((1, SIDE, SIDE, 3), |(_, y, x, channel)| {
        f32::from(small[(x as u32, y as u32)][channel]) / 255.0
    });

    let mut model = selfie::Model::new(&Options::default())?;
    let person = model.run(selfie::Inputs { input_1: pixels.view() })?.activation_10;

    let opacity = |x, y| Luma([(person[[0, y as usize, x as usize, 0]] * 255.0).round() as u8]);
    let mask = GrayImage::from_fn(SIDE as u32, SIDE as u32, opacity);
    let mask = resize(&mask, photo.width(), photo.height(), FilterType::Triangle);
    photo.pixels_mut().zip(mask.pixels()).for_each(|(pixel, opacity)| pixel[3] = opacity[0]);
    Ok(photo.save(out)?)
}
