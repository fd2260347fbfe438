//! Draws an output that is shaped like a picture, and its difference from the reference.

use std::io::Cursor;

use coco::evaluate::Tensor;
use coco::{Error, Result};
use compare::{Scale, distance};
use image::{ImageFormat, Rgb, RgbImage};

/// Where the first picture of a batch lies in a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Picture {
    height: usize,
    width: usize,
    channels: usize,
    channels_last: bool,
}

/// A side this short is taken for something other than a picture's.
const LEAST_SIDE: i64 = 8;
/// So is one this many times longer than the other.
const MOST_ASPECT: f64 = 8.0;

impl Picture {
    /// The rows and columns are the neighbouring axes that are nearest to a square.
    pub fn of(shape: &[i64]) -> Option<Self> {
        let readings = match *shape {
            [batch, a, b, c] if batch > 0 => [(a, b, c, true), (b, c, a, false)],
            [a, b, c @ (1 | 3 | 4)] => [(a, b, c, true); 2],
            [a @ (1 | 3 | 4), b, c] => [(b, c, a, false); 2],
            _ => return None,
        };
        let aspect = |&(height, width, ..): &(i64, i64, i64, bool)| height.max(width) as f64 / height.min(width) as f64;
        let plausible = readings.into_iter().filter(|reading @ &(height, width, channels, _)| {
            height.min(width) >= LEAST_SIDE && channels > 0 && aspect(reading) <= MOST_ASPECT
        });
        let (height, width, channels, channels_last) = plausible.min_by(|a, b| aspect(a).total_cmp(&aspect(b)))?;
        Some(Self { height: height as usize, width: width as usize, channels: channels as usize, channels_last })
    }

    /// PNG files, each with its caption: the library's output, the reference's, and their difference.
    pub fn draw(self, got: &Tensor, expected: &Tensor, scale: Scale) -> Result<[(String, Vec<u8>); 3]> {
        let count = self.height * self.width * self.channels;
        let [got, expected]: [Vec<f64>; 2] =
            [got, expected].map(|tensor| tensor.elements().take(count).map(|each| scale.real(each)).collect());
        let distances: Vec<f64> = got.iter().zip(&expected).map(|(&a, &b)| distance(a, b)).collect();
        let finite = |values: &[f64]| {
            let finite = values.iter().filter(|value| value.is_finite());
            finite.fold((f64::MAX, f64::MIN), |(least, most), &value| (least.min(value), most.max(value)))
        };
        let ((black, white), largest) = (finite(&expected), finite(&distances).1.max(0.0));
        let level = |value: f64| ((value - black) / (white - black) * 255.0).round() as u8;
        let shade = |pixel: &[f64]| match *pixel {
            [red, green, blue] | [red, green, blue, _] => [red, green, blue].map(level),
            [grey] => [level(grey); 3],
            _ => {
                let best = (0..pixel.len()).rev().max_by(|&a, &b| pixel[a].total_cmp(&pixel[b])).unwrap_or(0);
                [(best * 255 / (pixel.len() - 1)) as u8; 3]
            }
        };
        // From black through red and yellow to white.
        let heat = |pixel: &[f64]| match pixel.iter().copied().fold(0.0, f64::max) {
            f64::INFINITY => [0, 255, 255],
            most => [0.0, 1.0, 2.0].map(|start| ((most / largest * 3.0 - start) * 255.0) as u8),
        };
        let what = if matches!(self.channels, 1 | 3 | 4) { "" } else { ": the highest channel" };
        Ok([
            (format!("Library{what}"), self.encode(&got, shade)?),
            (format!("Reference{what}"), self.encode(&expected, shade)?),
            (format!("Difference: black is 0, white {}", super::number(largest)), self.encode(&distances, heat)?),
        ])
    }

    fn encode(self, values: &[f64], colour: impl Fn(&[f64]) -> [u8; 3]) -> Result<Vec<u8>> {
        let (step, channel) = if self.channels_last { (self.channels, 1) } else { (1, self.height * self.width) };
        let picture = RgbImage::from_fn(self.width as u32, self.height as u32, |x, y| {
            let first = (y as usize * self.width + x as usize) * step;
            Rgb(colour(&(0..self.channels).map(|c| values[first + c * channel]).collect::<Vec<_>>()))
        });
        let mut file = Cursor::new(Vec::new());
        picture.write_to(&mut file, ImageFormat::Png).map_err(|error| Error::bug(error.to_string()))?;
        Ok(file.into_inner())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pictures_are_told_from_scores_and_lists() {
        let axes = |shape: &[i64]| Picture::of(shape).map(|found| (found.height, found.width, found.channels));
        assert_eq!(axes(&[1, 257, 257, 21]), Some((257, 257, 21)));
        assert_eq!(axes(&[2, 256, 14, 14]), Some((14, 14, 256)));
        assert_eq!(axes(&[1, 3, 240, 320]), Some((240, 320, 3)));
        assert_eq!(axes(&[20, 30, 1]), Some((20, 30, 1)));
        for shape in [&[1, 1000][..], &[1, 1000, 1, 1], &[1, 896, 16], &[1, 64, 50257], &[0, 9, 9, 3]] {
            assert_eq!(axes(shape), None, "{shape:?}");
        }
    }
}
