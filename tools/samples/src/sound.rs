//! Turns a WAV file into the tensor that a port wants.

use std::f64::consts::PI;

use coco::{Error, Result};
use hound::{SampleFormat, WavReader};
use modelc_runtime::{Dim, Port};

use crate::array::{Array, element_type, encode};
use crate::inputs::describe;

/// The zero crossings of the resampling filter on each side. More make its cut-off sharper, and take longer.
const CROSSINGS: f64 = 32.0;
/// The share of the lower rate's band that passes, which leaves the filter room to fall before the band's end.
const PASSBAND: f64 = 0.92;

pub fn recognise(file: &[u8]) -> bool {
    file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE")
}

/// A sound for one port, at the port's rate.
pub struct Sound {
    /// One or two, each from -1 to 1.
    channels: Vec<Vec<f64>>,
    time: usize,
    /// The port's axis of two channels.
    stereo: Option<usize>,
    /// The file's samples a second, and the port's.
    rates: [u32; 2],
}

impl Sound {
    pub fn decode(file: &[u8], port: &Port, rate: Option<u32>) -> Result<Self> {
        let broken = |error| match error {
            hound::Error::Unsupported => Error::unsupported("its samples are not plain integers or 32-bit floats"),
            error => Error::invalid(format!("a broken WAV file: {error}")),
        };
        let reader = WavReader::new(file).map_err(broken)?;
        let spec = reader.spec();
        let full = 2_f64.powi(i32::from(spec.bits_per_sample) - 1);
        let samples: Result<Vec<f64>, _> = match spec.sample_format {
            SampleFormat::Float => reader.into_samples::<f32>().map(|sample| Ok(sample?.into())).collect(),
            SampleFormat::Int => reader.into_samples::<i32>().map(|sample| Ok(f64::from(sample?) / full)).collect(),
        };
        let (samples, count) = (samples.map_err(broken)?, usize::from(spec.channels));
        if samples.len() < count || spec.sample_rate == 0 {
            return Err(Error::invalid("it holds no sound"));
        }
        let fixed = |axis: usize| if let Dim::Fixed(extent) = port.dims[axis] { Some(extent) } else { None };
        let axes = || 0..port.dims.len();
        let time = axes().filter(|&axis| fixed(axis) > Some(2)).collect::<Vec<_>>();
        let time = if time.is_empty() { Vec::from_iter(axes().rfind(|&axis| fixed(axis).is_none())) } else { time };
        let [time] = time[..] else {
            return Err(Error::usage(format!(
                "{} takes no waveform; give its features as a .npy file",
                describe(port)
            )));
        };
        let (stereo, frames) = (axes().rfind(|&axis| fixed(axis) == Some(2)), || samples.chunks_exact(count));
        let channels: Vec<Vec<f64>> = match (stereo, count) {
            (Some(_), 2) => (0..2).map(|channel| frames().map(|frame| frame[channel]).collect()).collect(),
            _ => vec![frames().map(|frame| frame.iter().sum::<f64>() / count as f64).collect()],
        };
        Ok(Self { channels, time, stereo, rates: [spec.sample_rate, rate.unwrap_or(spec.sample_rate)] })
    }

    fn length(&self) -> usize {
        (self.channels[0].len() * self.rates[1] as usize).div_ceil(self.rates[0] as usize)
    }

    /// The extent that suits an open axis.
    pub fn extent(&self, axis: usize) -> usize {
        if axis == self.time { self.length() } else { 1 }
    }

    /// Cuts the sound or adds silence, and repeats it over the batch.
    pub fn to_array(&self, port: &Port, shape: Vec<usize>) -> Result<Array> {
        let (ty, length) = (element_type(port)?, shape[self.time]);
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
        let (step, side) = (stride(self.time), self.stereo.map(stride));
        // Plain integers take their type's whole range.
        let (least, most) = if ty.is_integer() && port.quantisation.is_none() { ty.limits() } else { (-1, 0) };
        let half = ((most - least + 1) / 2) as f64;
        let middle = if least < 0 { 0.0 } else { half };
        let mut array = Array::build(port, shape.clone(), |number| {
            let channel = &self.channels[side.map_or(0, |side| number / side % self.channels.len())];
            encode(ty, port.quantisation, self.sample(channel, number / step % length) * half + middle)
        })?;
        let ([own, rate], seconds) = (self.rates, |count: usize| count as f64 / f64::from(self.rates[1]));
        array.note = if own == rate { format!("at {rate} Hz") } else { format!("resampled from {own} to {rate} Hz") };
        if length < self.length() {
            array.note += &format!(", its first {:.3} of {:.3} s", seconds(length), seconds(self.length()));
        }
        Ok(array)
    }

    /// By a sinc in a Blackman window, where the rates differ.
    fn sample(&self, channel: &[f64], position: usize) -> f64 {
        let ratio = f64::from(self.rates[0]) / f64::from(self.rates[1]);
        if ratio == 1.0 || position >= self.length() {
            return channel.get(position).copied().filter(|_| ratio == 1.0).unwrap_or(0.0);
        }
        let (centre, band) = (position as f64 * ratio, PASSBAND / ratio.max(1.0));
        let weight = |tap: usize| {
            let phase = PI * (tap as f64 - centre) * band;
            let window = 0.42 + 0.5 * (phase / CROSSINGS).cos() + 0.08 * (2.0 * phase / CROSSINGS).cos();
            if phase == 0.0 { band } else { band * window * phase.sin() / phase }
        };
        let reach = CROSSINGS / band;
        let taps = (centre - reach).ceil() as usize..channel.len().min((centre + reach) as usize + 1);
        taps.map(|tap| channel[tap] * weight(tap)).sum()
    }
}
