//! Maps pixel values to a port's elements by a range, a mean and a deviation, from the flags or the model's metadata.

use coco::{Error, Result, Scalar, Type};
use modelc_compiler::stages::metadata;
use modelc_runtime::{Port, Quantisation};

use super::array::{element_type, encode};
use crate::arguments::Pictures;

/// Metadata that leaves an integer port fewer steps than this from black to white describes the float model that it was
/// made from, and the port is meant to take the pixels as they are.
const FEWEST_STEPS: f64 = 16.0;

pub struct Normalisation {
    ty: Type,
    quantisation: Option<Quantisation>,
    /// Black and white, before the mean and the deviation.
    range: [f64; 2],
    /// Each has no number, one, or one for each channel.
    mean: Vec<f64>,
    deviation: Vec<f64>,
    /// What gave those two, for messages.
    sources: [&'static str; 2],
}

impl Normalisation {
    pub fn choose(port: &Port, flags: &Pictures, stated: &metadata::Port) -> Result<Self> {
        let (ty, quantisation) = (element_type(port)?, port.quantisation);
        let white = if ty.is_integer() && quantisation.is_none() { 255.0 } else { 1.0 };
        let (range, mean, deviation) = (flags.range.unwrap_or([0.0, white]), flags.mean.clone(), flags.std.clone());
        let flagged = Self { ty, quantisation, range, mean, deviation, sources: ["--mean", "--std"] };
        let step = quantisation.map_or(1.0, |steps| steps.scale.into());
        let suits = ty.is_float() || stated.std.iter().all(|std| 255.0 / std.abs() / step >= FEWEST_STEPS);
        Ok(match ty {
            _ if flags.range.is_some() || flags.mean.len() + flags.std.len() > 0 => flagged,
            _ if stated.mean.len() + stated.std.len() > 0 && suits => {
                let (mean, deviation) = (stated.mean.clone(), stated.std.clone());
                let sources = ["the metadata's mean", "the metadata's deviation"];
                Self { range: [0.0, 255.0], mean, deviation, sources, ..flagged }
            }
            // With nothing said, an 8-bit port takes the pixels as they are, whatever its scale says that they mean.
            Type::U8 => Self { quantisation: None, range: [0.0, 255.0], ..flagged },
            Type::I8 => Self { quantisation: None, range: [-128.0, 127.0], ..flagged },
            _ => flagged,
        })
    }

    pub fn check(&self, port: &Port, channels: usize) -> Result<()> {
        for (count, source) in [self.mean.len(), self.deviation.len()].into_iter().zip(self.sources) {
            if count > 1 && count != channels {
                let name = &port.name;
                return Err(Error::usage(format!(
                    "{source} has {count} numbers, but `{name}` has {channels} channels"
                )));
            }
        }
        Ok(())
    }

    /// `level` runs from 0 to 1.
    pub fn element(&self, level: f64, channel: usize) -> Scalar {
        let of_channel = |numbers: &[f64], default| numbers.get(channel).or(numbers.first()).map_or(default, |&n| n);
        let [black, white] = self.range;
        let real = (black + level * (white - black) - of_channel(&self.mean, 0.0)) / of_channel(&self.deviation, 1.0);
        encode(self.ty, self.quantisation, real)
    }
}
