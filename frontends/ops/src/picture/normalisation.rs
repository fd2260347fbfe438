//! Maps pixel values to a port's elements by a range, a mean and a deviation, from the flags or the model's metadata.

use coco::{Error, Result, Type};

use super::Layout;
use crate::metadata;

/// Metadata that leaves an integer port fewer steps than this from black to white describes the float model that it was
/// made from, and the port is meant to take the pixels as they are.
const FEWEST_STEPS: f64 = 16.0;

/// What the flags say of how a model takes pictures.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Style {
    /// Black and white, before the mean and the deviation.
    pub range: Option<[f64; 2]>,
    /// Each has no number, one, or one for each channel.
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
    pub bgr: Option<bool>,
    pub layout: Option<Layout>,
}

impl Style {
    pub fn is_bgr(&self, stated: &metadata::Port) -> bool {
        self.bgr.unwrap_or(stated.bgr)
    }

    /// What black and white become in each channel of a port, before any rounding. `steps` has a quantised port's scale
    /// and zero point.
    pub(super) fn levels(
        &self,
        (name, channels): (&str, usize),
        (ty, mut steps): (Type, Option<[f64; 2]>),
        stated: &metadata::Port,
    ) -> Result<Vec<[f64; 2]>> {
        let white = if ty.is_integer() && steps.is_none() { 255.0 } else { 1.0 };
        let (mut range, mut lists) =
            (self.range.unwrap_or([0.0, white]), [("--mean", &self.mean), ("--std", &self.std)]);
        let step = steps.map_or(1.0, |[scale, _]| scale);
        let suits = ty.is_float() || stated.std.iter().all(|std| 255.0 / std.abs() / step >= FEWEST_STEPS);
        match ty {
            _ if self.range.is_some() || self.mean.len() + self.std.len() > 0 => {}
            _ if stated.mean.len() + stated.std.len() > 0 && suits => {
                range = [0.0, 255.0];
                lists = [("the metadata's mean", &stated.mean), ("the metadata's deviation", &stated.std)];
            }
            // With nothing said, an 8-bit port takes the pixels as they are, whatever its scale says that they mean.
            Type::U8 => (steps, range) = (None, [0.0, 255.0]),
            Type::I8 => (steps, range) = (None, [-128.0, 127.0]),
            _ => {}
        }
        if let Some((source, list)) = lists.iter().find(|(_, list)| list.len() > 1 && list.len() != channels) {
            let count = list.len();
            return Err(Error::usage(format!("{source} has {count} numbers, but `{name}` has {channels} channels")));
        }
        let [scale, zero] = steps.unwrap_or([1.0, 0.0]);
        let levels = |channel: usize| {
            let own = |list: &[f64], default| list.get(channel).or(list.first()).map_or(default, |&n| n);
            range.map(|level| (level - own(lists[0].1, 0.0)) / own(lists[1].1, 1.0) / scale + zero)
        };
        let levels: Vec<[f64; 2]> = (0..channels).map(levels).collect();
        let are_finite = levels.iter().flatten().all(|level| level.is_finite());
        are_finite.then_some(levels).ok_or_else(|| Error::usage(format!("black or white is not finite in `{name}`")))
    }
}
