//! Moves blocks of pixels into the channels or into the batch, and back.

use coco::index::map;
use coco::{Index, Result};

use crate::graph::{Graph, Tensor, extents};
use crate::padding::{self, Border};
use crate::window::{Channels, Image};

/// The shape of the blocks, which must suit the image.
fn block_shape(sizes: &[i64], rank: usize) -> Result<Vec<Index>> {
    let sound = sizes.iter().all(|size| (1..=i32::MAX.into()).contains(size));
    ensure!(sound && sizes.len() == rank, "blocks of {sizes:?} do not suit an image of {rank} axes");
    Ok(extents(sizes))
}

fn divide(graph: &mut Graph, extent: &Index, by: &Index) -> Result<Index> {
    graph.require_equal(&(extent % by), &Index::ZERO, "the block size does not divide the operand")?;
    Ok(extent / by)
}

fn each(a: &[Index], b: &[Index], combine: impl Fn(&Index, &Index) -> Index) -> Vec<Index> {
    a.iter().zip(b).map(|(a, b)| combine(a, b)).collect()
}

/// Square blocks of pixels that are traded for channels.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub channels: Channels,
    pub size: i64,
    /// Whether the channels hold each plain channel's whole block in turn (ONNX's `CRD`), or else each pixel's
    /// channels.
    pub interleaved: bool,
}

impl Blocks {
    /// The extents of `x`, the axes of a result, and the shape of a block.
    fn split(self, x: &Tensor) -> Result<(Image, Image, Vec<Index>)> {
        let image = self.channels.split(&x.shape)?;
        let block = block_shape(&[self.size; 2], image.space.len())?;
        Ok((image, self.channels.split(&map::identity(x.rank()))?, block))
    }

    pub fn depth_to_space(self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        let (image, at, block) = self.split(x)?;
        let area = Index::product(&block);
        let depth = divide(graph, &image.channel, &area)?;
        let pixel = map::flatten(&each(&at.space, &block, |at, size| at % size), &block);
        let channel = if self.interleaved { &at.channel * area + pixel } else { pixel * &depth + &at.channel };
        let from = Image { channel, space: each(&at.space, &block, |at, size| at / size), ..at };
        let shape = Image { channel: depth, space: each(&image.space, &block, |extent, size| extent * size), ..image };
        graph.view(x, &self.channels.join(shape), self.channels.join(from))
    }

    pub fn space_to_depth(self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        let (image, at, block) = self.split(x)?;
        let space = image.space.iter().map(|extent| divide(graph, extent, &block[0])).collect::<Result<_>>()?;
        let (area, depth) = (Index::product(&block), &image.channel);
        let (pixel, channel) = if self.interleaved {
            (&at.channel % &area, &at.channel / &area)
        } else {
            (&at.channel / depth, &at.channel % depth)
        };
        let pixel = map::unflatten(&pixel, &block);
        let from = Image { channel, space: each(&at.space, &pixel, |at, pixel| at * self.size + pixel), ..at };
        let shape = Image { channel: depth * area, space, ..image };
        graph.view(x, &self.channels.join(shape), self.channels.join(from))
    }
}

/// Pads the axes after the first, then makes an image of each pixel of the blocks.
pub fn space_to_batch(
    graph: &mut Graph,
    x: &Tensor,
    sizes: &[i64],
    pads: &[(Index, Index)],
    fill: Option<&Tensor>,
) -> Result<Tensor> {
    let block = block_shape(sizes, pads.len().min(x.rank().saturating_sub(1)))?;
    let mut all = vec![(Index::ZERO, Index::ZERO); x.rank().max(pads.len() + 1)];
    all[1..=pads.len()].clone_from_slice(pads);
    let x = padding::pad(graph, x, &all, Border::Constant(fill))?;
    let (mut shape, mut from) = (x.shape.clone(), map::identity(x.rank()));
    let pixel = map::unflatten(&(&from[0] / &x.shape[0]), &block);
    (shape[0], from[0]) = (&x.shape[0] * Index::product(&block), &from[0] % &x.shape[0]);
    for (axis, (size, pixel)) in (1..).zip(block.iter().zip(pixel)) {
        (shape[axis], from[axis]) = (divide(graph, &shape[axis], size)?, &from[axis] * size + pixel);
    }
    graph.view(&x, &shape, from)
}

/// The inverse of [`space_to_batch`].
pub fn batch_to_space(graph: &mut Graph, x: &Tensor, sizes: &[i64], crops: &[(Index, Index)]) -> Result<Tensor> {
    ensure!(crops.len() < x.rank(), "{} crops do not suit shape {:?}", crops.len(), x.shape);
    let block = block_shape(sizes, crops.len())?;
    let (mut shape, mut from, mut pixel) = (x.shape.clone(), map::identity(x.rank()), Vec::new());
    for (axis, (size, (before, after))) in (1..).zip(block.iter().zip(crops)) {
        graph.require_order(&Index::ZERO, &before.lesser(after), "a crop is negative")?;
        let position = &from[axis] + before;
        pixel.push(&position % size);
        (shape[axis], from[axis]) = (&shape[axis] * size - before - after, position / size);
    }
    shape[0] = divide(graph, &shape[0], &Index::product(&block))?;
    from[0] = map::flatten(&pixel, &block) * &shape[0] + &from[0];
    graph.view(x, &shape, from)
}
