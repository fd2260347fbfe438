//! Convolution, and transposed convolution as plain convolutions and Copies.

use coco::index::map;
use coco::{Index, Op, Result, Scalar};

use crate::elementwise::{check_type, common_type};
use crate::graph::{Graph, Part, Tensor, fixed};
use crate::window::{Channels, Image, Window, sweeps};

/// The most convolutions that one transposed convolution may become.
const PHASE_LIMIT: i64 = 1024;

/// The order of a filter's axes. `O` counts the output channels, and `I` the input channels of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// `O, I, kernel`
    OutputsFirst,
    /// `O, kernel, I`
    InputsLast,
    /// `I, kernel, O`
    OutputsLast,
    /// All the input channels, the output channels of one group, then the kernel.
    InputsFirst,
}

#[derive(Clone, Copy, Debug)]
pub struct Convolution<'a> {
    pub x: &'a Tensor,
    pub channels: Channels,
    pub weights: &'a Tensor,
    pub filter: Filter,
    pub bias: Option<&'a Tensor>,
    pub groups: i64,
}

/// One axis of a plain convolution: the window's size, and where its elements lie in the image and in the kernel.
struct Tap {
    count: i64,
    image: Index,
    kernel: Index,
}

impl Filter {
    /// Sees a filter as a batch of images: its first axis, then its other channel axis.
    fn channels(self) -> Channels {
        if matches!(self, Filter::OutputsFirst | Filter::InputsFirst) { Channels::First } else { Channels::Last }
    }

    pub fn kernel(self, weights: &Tensor) -> Result<Vec<i64>> {
        self.channels().split(&weights.shape)?.space.iter().map(|size| fixed(size, "the kernel's size")).collect()
    }
}

impl Convolution<'_> {
    /// The input and output channels of one group.
    fn group(&self, graph: &mut Graph) -> Result<(Index, Index)> {
        check_type(common_type([self.x, self.weights].into_iter().chain(self.bias))?, Op::Mul)?;
        self.weights.expect_rank(self.x.rank(), "the filter")?;
        let Image { batch: first, channel: other, .. } = self.filter.channels().split(&self.weights.shape)?;
        let groups = self.groups;
        ensure!(groups > 0, "there are {groups} groups");
        let (whole, each) = if self.filter == Filter::OutputsLast { (other, first) } else { (first, other) };
        graph.require_equal(&(&whole % groups), &Index::ZERO, "the groups do not divide the filter's channels")?;
        let (inputs, outputs) =
            if self.filter == Filter::InputsFirst { (whole / groups, each) } else { (each, whole / groups) };
        let channels = self.channels.split(&self.x.shape)?.channel;
        graph.require_equal(&channels, &(&inputs * groups), "the input and the filter differ in channels")?;
        if let Some(bias) = self.bias {
            graph.require_equal(&bias.elements(), &(&outputs * groups), "the bias does not fit the output channels")?;
        }
        Ok((inputs, outputs))
    }

    /// One Eval whose result has these spatial extents. `tap` gets an axis of the image, the result's spatial
    /// coordinates, and the coordinate within the window.
    fn correlate(
        &self,
        graph: &mut Graph,
        space: Vec<Index>,
        tap: impl Fn(usize, &[Index], Index) -> Tap,
    ) -> Result<Tensor> {
        let (inputs, outputs) = self.group(graph)?;
        let batch = self.x.shape[0].clone();
        let shape = self.channels.join(Image { batch, channel: &outputs * self.groups, space });
        let at = self.channels.split(&map::identity(shape.len()))?;
        let taps = (0..self.x.rank() - 2).map(|axis| tap(axis, &at.space, Index::axis(shape.len() + axis)));
        let taps: Vec<Tap> = taps.collect();
        let (output, input) = (at.channel, Index::axis(shape.len() + taps.len()));
        let channel = &output / &outputs * &inputs + &input;

        let (first, other) = match self.filter {
            Filter::OutputsFirst | Filter::InputsLast => (output.clone(), input),
            Filter::OutputsLast => (input, output.clone()),
            Filter::InputsFirst => (channel.clone(), &output % &outputs),
        };
        let space = taps.iter().map(|tap| tap.kernel.clone()).collect();
        let weight =
            graph.read(self.weights, self.filter.channels().join(Image { batch: first, channel: other, space }));
        let space = taps.iter().map(|tap| tap.image.clone()).collect();
        let (ty, source) = (self.x.ty, self.channels.join(Image { batch: at.batch, channel, space }));
        let value = self.x.load_or(source, Scalar::zero(ty), self.channels.space(self.x)).cast(ty.computed());
        let bias = self.bias.map(|bias| graph.read(bias, map::unflatten(&output, &bias.shape)));
        let reduction = taps.iter().map(|tap| tap.count.into()).chain([inputs]).collect();
        graph.reduce(&shape, reduction, Op::Add, value * weight, |sum| {
            bias.into_iter().fold(sum, |sum, bias| sum + bias).cast(ty)
        })
    }

    fn check(&self, windows: &[Window]) -> Result<Image> {
        let (kernel, sizes) = (self.filter.kernel(self.weights)?, windows.iter().map(|window| window.size));
        ensure!(sizes.eq(kernel.iter().copied()), "the filter's kernel {kernel:?} is not of the stated size");
        self.weights.expect_rank(self.x.rank(), "the filter")?;
        windows.iter().try_for_each(Window::check)?;
        self.channels.split(&self.x.shape)
    }

    pub fn plain(&self, graph: &mut Graph, windows: &[Window]) -> Result<Tensor> {
        let sweeps = sweeps(graph, windows, &self.check(windows)?.space)?;
        self.correlate(graph, sweeps.iter().map(|sweep| sweep.count.clone()).collect(), |axis, at, tap| Tap {
            count: windows[axis].size,
            image: windows[axis].source(&sweeps[axis], &at[axis], &tap),
            kernel: tap,
        })
    }

    /// Input `i` and kernel element `k` add to position `i * stride + k * dilation`. The result holds `space`
    /// positions, from `crop` on. The windows' own padding is not used.
    pub fn transposed(&self, graph: &mut Graph, windows: &[Window], crop: &[Index], space: &[Index]) -> Result<Tensor> {
        self.check(windows)?;
        ensure!(space.len() == windows.len(), "the result's size {space:?} does not have the kernel's rank");
        let crop: Vec<Index> = crop.iter().map(|crop| graph.canonical(crop)).collect();
        let Some(crop) = crop.iter().map(Index::fixed).collect::<Option<Vec<i64>>>() else {
            return self.cropped_later(graph, windows, &crop, space);
        };
        ensure!(crop.iter().all(|&crop| i32::try_from(crop).is_ok()), "a padding of {crop:?} is out of range");
        graph.checked(self.x.ty, space)?;
        let shape = Image {
            batch: self.x.shape[0].clone(),
            channel: self.group(graph)?.1 * self.groups,
            space: space.to_vec(),
        };
        let even = |window: &Window| window.stride == 1 || window.dilation == 1 && window.size % window.stride == 0;
        let strided = windows.iter().any(|window| window.stride > 1);
        if strided && windows.iter().all(even) {
            self.all_phases(graph, windows, &crop, shape)
        } else {
            self.phase_by_phase(graph, windows, &crop, shape)
        }
    }

    /// The phases cannot follow a crop that depends on open dimensions, so a Copy makes it.
    fn cropped_later(&self, graph: &mut Graph, windows: &[Window], crop: &[Index], space: &[Index]) -> Result<Tensor> {
        let ends: Vec<Index> = crop.iter().zip(space).map(|(crop, extent)| crop + extent).collect();
        let whole = self.transposed(graph, windows, &vec![Index::ZERO; crop.len()], &ends)?;
        let (mut shape, mut from) = (whole.shape.clone(), map::identity(whole.rank()));
        for (n, axis) in self.channels.space(&whole).enumerate() {
            graph.require_order(&Index::ZERO, &crop[n], "the padding is negative")?;
            (shape[axis], from[axis]) = (space[n].clone(), Index::axis(axis) + &crop[n]);
        }
        graph.view(&whole, &shape, from)
    }

    /// Every phase has as many taps, so one convolution has axes for the phases, and a Copy interleaves them.
    fn all_phases(&self, graph: &mut Graph, windows: &[Window], crop: &[i64], shape: Image) -> Result<Tensor> {
        let rank = windows.len();
        let offsets: Vec<i64> = windows.iter().zip(crop).map(|(window, crop)| crop % window.stride).collect();
        let steps = (0..rank).map(|axis| (&shape.space[axis] + offsets[axis]).div_ceil(windows[axis].stride));
        let space = steps.chain(windows.iter().map(|window| window.stride.into())).collect();
        let phases = self.correlate(graph, space, |axis, at, tap| {
            let Window { size, stride, dilation, .. } = windows[axis];
            let back = -tap + (size / stride - 1);
            let image = &at[axis] + crop[axis] / stride - &back * dilation;
            Tap { count: size / stride, image, kernel: back * stride + &at[rank + axis] }
        })?;
        let at = self.channels.split(&map::identity(rank + 2))?;
        let positions = || (0..rank).map(|axis| (&at.space[axis] + offsets[axis], windows[axis].stride));
        let space =
            positions().map(|(n, stride)| n / stride).chain(positions().map(|(n, stride)| n % stride)).collect();
        graph.view(&phases, &self.channels.join(shape), self.channels.join(Image { space, ..at.clone() }))
    }

    /// One convolution for each phase, copied into its strided place.
    fn phase_by_phase(&self, graph: &mut Graph, windows: &[Window], crop: &[i64], shape: Image) -> Result<Tensor> {
        let strides: Vec<Index> = windows.iter().map(|window| window.stride.into()).collect();
        let count = Index::product(&strides).constant();
        unsupported_if!(count > PHASE_LIMIT, "the product of the strides {strides:?} is past {PHASE_LIMIT}");
        let mut phases = Vec::new();
        for phase in (0..count).map(|number| map::unflatten(&number.into(), &strides)) {
            let space = (0..windows.len()).map(|axis| (&shape.space[axis] - &phase[axis]).div_ceil(&strides[axis]));
            let result = self.correlate(graph, space.collect(), |axis, at, tap| {
                let Window { size, stride, dilation, .. } = windows[axis];
                let position = phase[axis].constant() + crop[axis];
                // The kernel elements that reach this phase are evenly spaced. The last comes first in the image.
                let step = (1..stride).find(|step| step * dilation % stride == 0).unwrap_or(stride);
                let last = (0..size).rev().take(step as usize).find(|k| (position - k * dilation) % stride == 0);
                let (count, last) = last.map_or((0, 0), |last| (last / step + 1, last));
                let image = &at[axis] + (position - last * dilation) / stride + &tap * (step * dilation / stride);
                Tap { count, image, kernel: tap * -step + last }
            })?;
            let mut into = self.channels.split(&map::identity(result.rank()))?;
            into.space = (0..windows.len()).map(|axis| &into.space[axis] * &strides[axis] + &phase[axis]).collect();
            phases.push((result, self.channels.join(into)));
        }
        if let [(only, _)] = &phases[..] {
            return Ok(only.clone());
        }
        let parts = phases.iter().map(|(source, into)| Part::whole(source, into.clone()));
        graph.assemble(self.x.ty, &self.channels.join(shape), parts.collect())
    }
}
