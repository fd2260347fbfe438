//! Chooses an operand's steps from its values in two passes over the samples: a survey, and then a histogram.

use coco::evaluate::Tensor;

use crate::{Operand, Steps};

/// A sample is left out if its peak is this many times that which nine samples in ten stay within.
const OUTLIER: f32 = 4.0;
/// The least that a channel's step may be of the tensor's. A channel that is quiet in the samples may wake later.
const LEAST_SHARE: f32 = 0.125;
const BINS: usize = 2048;
/// Each end of the range is tried at so many places, each `SHRINK` of the one before.
const PLACES: i32 = 48;
const SHRINK: f64 = 0.94;

/// Each channel's extremes and mean in each sample.
pub struct Survey {
    operand: Operand,
    samples: Vec<Vec<Channel>>,
}

#[derive(Clone, Copy, Default)]
struct Channel {
    /// They include zero.
    least: f32,
    most: f32,
    sum: f64,
    count: f64,
}

/// The values, each divided by its channel's share of the step.
pub struct Histogram {
    steps: Steps,
    is_outlier: Vec<bool>,
    range: [f32; 2],
    /// What the bin's errors count for.
    weights: Vec<f64>,
}

impl Channel {
    fn merge(self, other: Self) -> Self {
        let (sum, count) = (self.sum + other.sum, self.count + other.count);
        Self { least: self.least.min(other.least), most: self.most.max(other.most), sum, count }
    }

    fn peak(&self) -> f32 {
        self.most.max(-self.least)
    }
}

impl Operand {
    /// Calls `visit` with the channel and the value of each finite element of an `f32` tensor.
    fn each(&self, tensor: &Tensor, mut visit: impl FnMut(usize, f32)) {
        let (channels, inner) = self.channel_axis.map_or((1, i64::MAX), |axis| {
            (tensor.shape[axis] as usize, tensor.shape[axis + 1..].iter().product::<i64>().max(1))
        });
        for (run, channel) in tensor.data.as_chunks().0.chunks(inner as usize).zip((0..channels).cycle()) {
            let values = run.iter().copied().map(f32::from_le_bytes);
            values.filter(|value| value.is_finite()).for_each(|value| visit(channel, value));
        }
    }
}

impl Survey {
    pub fn new(operand: Operand) -> Self {
        Self { operand, samples: Vec::new() }
    }

    pub fn add(&mut self, tensor: &Tensor) {
        let count = self.operand.channel_axis.map_or(1, |axis| tensor.shape[axis] as usize);
        let mut channels = vec![Channel::default(); count];
        self.operand.each(tensor, |channel, value| {
            channels[channel] =
                channels[channel].merge(Channel { least: value, most: value, sum: value.into(), count: 1.0 });
        });
        self.samples.push(channels);
    }

    /// A channel's share is the root of its peak's, so the operand and the weights bear the channels' spread equally.
    /// There must be a sample.
    pub fn finish(self) -> Histogram {
        let peak = |channels: &[Channel]| channels.iter().map(Channel::peak).fold(0.0, f32::max);
        let mut peaks: Vec<f32> = self.samples.iter().map(|sample| peak(sample)).filter(|&peak| peak > 0.0).collect();
        peaks.sort_by(f32::total_cmp);
        let usual = peaks.get(peaks.len() * 9 / 10).map_or(0.0, |peak| peak * OUTLIER);
        let is_outlier: Vec<bool> = self.samples.iter().map(|sample| peak(sample) > usual).collect();
        let mut channels = vec![Channel::default(); self.samples[0].len()];
        for (sample, _) in self.samples.iter().zip(&is_outlier).filter(|(_, is_outlier)| !**is_outlier) {
            channels.iter_mut().zip(sample).for_each(|(all, own)| *all = all.merge(*own));
        }
        let whole = peak(&channels);
        let shares: Vec<f32> = channels.iter().map(|it| (it.peak() / whole).sqrt().max(LEAST_SHARE)).collect();
        let widen = |[least, most]: [f32; 2], (it, share): (&Channel, &f32)| {
            [least.min(it.least / share), most.max(it.most / share)]
        };
        // With nothing but zeros to go by, any range will do.
        let range = if whole < 1e-30 { [-1.0, 1.0] } else { channels.iter().zip(&shares).fold([0.0; 2], widen) };
        let means = channels.iter().map(|it| (it.sum / it.count.max(1.0)) as f32).collect();
        let steps = Steps { operand: self.operand, scales: shares, means, zero: 0 };
        Histogram { steps, is_outlier, range, weights: vec![0.0; BINS] }
    }
}

impl Histogram {
    /// The samples are those of the survey, by their numbers there.
    pub fn add(&mut self, sample: usize, tensor: &Tensor) {
        let (shares, [least, most]) = (&self.steps.scales, self.range);
        let density = BINS as f32 / (most - least);
        // Zero is always held exactly.
        let add = |channel: usize, value: f32| {
            let (share, weight) = (shares[channel], f32::from(value != 0.0));
            self.weights[(((value / share - least) * density) as usize).min(BINS - 1)] +=
                f64::from(weight * share * share);
        };
        if !self.is_outlier[sample] {
            self.steps.operand.each(tensor, add);
        }
    }

    /// Takes the range with the least squared error, of rounding within it and of clipping outside it.
    pub fn finish(mut self) -> Steps {
        let whole @ [least, most] = self.range.map(f64::from);
        let error = |[low, high]: [f64; 2]| {
            let rounding = ((high - low) / 255.0).powi(2) / 12.0;
            let each = self.weights.iter().enumerate().map(|(bin, weight)| {
                let value = least + (most - least) * (bin as f64 + 0.5) / BINS as f64;
                weight * (rounding + (value - value.clamp(low, high)).powi(2))
            });
            each.sum::<f64>()
        };
        let mut range = whole;
        for end in [1, 0, 1] {
            let moved = |place| {
                if end == 0 { [least * SHRINK.powi(place), range[1]] } else { [range[0], most * SHRINK.powi(place)] }
            };
            let tried = (0..PLACES).map(moved).map(|range| (range, error(range)));
            range = tried.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are places").0;
        }
        let step = (range[1] - range[0]) / 255.0;
        self.steps.scales.iter_mut().for_each(|share| *share *= step as f32);
        Steps { zero: (-128.0 - range[0] / step).round() as i8, ..self.steps }
    }
}
