//! The geometry that convolution and pooling share: where channels lie, and how a window slides.

use coco::{Index, Result};

use crate::graph::{Graph, Tensor};

const TOO_SMALL: &str = "the image is smaller than the window";

/// Where the channel axis is. The batch axis is always first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    First,
    Last,
}

/// One thing for each axis of an image, such as its extent or its coordinate.
#[derive(Clone, Debug)]
pub(crate) struct Image {
    pub batch: Index,
    pub channel: Index,
    pub space: Vec<Index>,
}

impl Channels {
    pub(crate) fn split(self, axes: &[Index]) -> Result<Image> {
        match (self, axes) {
            (Channels::First, [batch, channel, space @ ..]) | (Channels::Last, [batch, space @ .., channel]) => {
                Ok(Image { batch: batch.clone(), channel: channel.clone(), space: space.to_vec() })
            }
            _ => Err(coco::Error::invalid(format!("shape {axes:?} lacks a batch or a channel axis"))),
        }
    }

    pub(crate) fn join(self, Image { batch, channel, space }: Image) -> Vec<Index> {
        match self {
            Channels::First => [vec![batch, channel], space].concat(),
            Channels::Last => [vec![batch], space, vec![channel]].concat(),
        }
    }

    /// The axes that are neither batch nor channel.
    pub fn space(self, x: &Tensor) -> std::ops::Range<usize> {
        if self == Channels::First { 2..x.rank() } else { 1..x.rank().saturating_sub(1) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Before and after.
    Explicit(i64, i64),
    /// As much as gives `extent / stride` results, rounded up, with the odd element at the end.
    SameUpper,
    /// The same, with the odd element at the start.
    SameLower,
}

/// Which windows count that run past the end of the padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overhang {
    None,
    /// The first, by less than a stride. ONNX's pooling counts it, since its division rounds toward zero.
    First,
    /// Any, by less than a stride, as long as it starts inside the image.
    Any,
}

/// How a window moves along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub size: i64,
    pub stride: i64,
    pub dilation: i64,
    pub padding: Padding,
    pub overhang: Overhang,
}

/// A window on an axis of a given extent.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub before: Index,
    pub after: Index,
    /// The number of the window's positions.
    pub count: Index,
}

impl Window {
    pub fn unpadded(size: i64, stride: i64, dilation: i64) -> Window {
        Window { size, stride, dilation, padding: Padding::Explicit(0, 0), overhang: Overhang::None }
    }

    pub fn check(&self) -> Result<()> {
        let sound = |least: i64, value: i64| (least..=i32::MAX.into()).contains(&value);
        for (what, value) in [("kernel size", self.size), ("stride", self.stride), ("dilation", self.dilation)] {
            ensure!(sound(1, value), "a {what} of {value} is out of range");
        }
        if let Padding::Explicit(before, after) = self.padding {
            ensure!(sound(0, before) && sound(0, after), "a padding of {before} and {after} is out of range");
        }
        Ok(())
    }

    /// The distance from the first element under the window to just past the last.
    pub fn reach(&self) -> Result<i64> {
        self.check().map(|()| (self.size - 1) * self.dilation + 1)
    }

    pub fn sweep(&self, graph: &mut Graph, extent: &Index) -> Result<Sweep> {
        let (reach, stride) = (self.reach()?, self.stride);
        let (before, after, count) = if let Padding::Explicit(before, after) = self.padding {
            let room = extent + before + after - reach;
            let count = match self.overhang {
                Overhang::None => room / stride + 1,
                Overhang::First => {
                    graph.require_order(&(1 - stride).into(), &room, TOO_SMALL)?;
                    room.greater(0) / stride + 1
                }
                Overhang::Any => (room.div_ceil(stride) + 1).lesser((extent + before).div_ceil(stride)),
            };
            (before.into(), after.into(), count)
        } else {
            let count = extent.div_ceil(stride);
            let total = graph.ranges.simplify(&((&count - 1) * stride + reach - extent).greater(0));
            let before = if self.padding == Padding::SameUpper { &total / 2 } else { total.div_ceil(2) };
            (before.clone(), total - before, count)
        };
        let [before, after, count] = [before, after, count].map(|index| graph.ranges.simplify(&index));
        graph.require_order(&Index::ONE, &count, TOO_SMALL)?;
        Ok(Sweep { before, after, count })
    }

    /// Where in the image the window at `position` has its element `tap`.
    pub(crate) fn source(&self, sweep: &Sweep, position: &Index, tap: &Index) -> Index {
        position * self.stride + tap * self.dilation - &sweep.before
    }
}

pub(crate) fn sweeps(graph: &mut Graph, windows: &[Window], space: &[Index]) -> Result<Vec<Sweep>> {
    ensure!(windows.len() == space.len(), "the window has {} axes, and the image {}", windows.len(), space.len());
    windows.iter().zip(space).map(|(window, extent)| window.sweep(graph, extent)).collect()
}
