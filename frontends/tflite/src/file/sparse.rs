//! Expands weights from TFLite's sparse storage.
//!
//! Some axes are cut into blocks, which adds an axis for each. The elements are then stored as a tree with one level
//! for each axis, in any order: a level lists either every position, or only some, as compressed rows do.

use bytes::Bytes;
use coco::{Result, Type};
use flatbuffers::Vector;
use ops::limits::check_rank;
use ops::{Graph, ensure};

use super::numbers;
use super::schema::{Level, Sparsity};

pub const DENSE: i8 = 0;

/// The row-major elements of a tensor of this shape, of which `stored` holds the leaves of the tree.
pub fn densify(graph: &mut Graph, sparsity: Sparsity, ty: Type, shape: &[i64], stored: &[u8]) -> Result<Bytes> {
    let mut dense = graph.filled_bytes(ty, shape, 0)?;
    if dense.is_empty() {
        return Ok(Bytes::new());
    }
    // Each node of the tree leads to an element or to a row of a later level, and the file holds both.
    let most = sparsity.levels().iter().map(|level| segments(level).len()).fold(stored.len(), usize::max);
    let mut offsets = vec![0];
    for (level, (extent, stride)) in sparsity.levels().iter().zip(axes(sparsity, shape)?) {
        let count = if level.format() == DENSE { offsets.len() * extent as usize } else { 0 };
        ensure!(count <= most, "its sparse storage lists {count} elements or rows, but holds at most {most}");
        offsets = children(level, &offsets, extent, stride)?;
    }
    let (size, count) = (ty.bytes(), offsets.len());
    ensure!(stored.len() == count * size, "it holds {} bytes, but lists {count} elements of {ty}", stored.len());
    for (offset, element) in offsets.into_iter().zip(stored.chunks(size)) {
        dense[offset as usize * size..][..size].copy_from_slice(element);
    }
    Ok(dense.into())
}

/// The extent of each level's axis, and its stride in the dense tensor.
fn axes(sparsity: Sparsity, shape: &[i64]) -> Result<Vec<(i64, i64)>> {
    let (order, blocked) = (numbers(sparsity.traversal_order()), numbers(sparsity.block_map()));
    let rank = shape.len() + blocked.len();
    check_rank(blocked.len())?;
    let complete = order.len() == rank && (0..rank as i64).all(|axis| order.contains(&axis));
    ensure!(complete && sparsity.levels().len() == rank, "its sparse storage does not list each of {rank} axes once");
    let mut axes: Vec<_> = (0..shape.len()).map(|axis| (shape[axis], shape[axis + 1..].iter().product())).collect();
    for axis in blocked {
        let level = order.iter().position(|&other| other == axes.len() as i64).unwrap_or_default();
        let size = i64::from(sparsity.levels().get(level).dense_size());
        let whole = axes[..shape.len()].get(axis as usize).filter(|(extent, _)| size > 0 && extent % size == 0);
        let Some(&(extent, stride)) = whole else {
            return Err(coco::Error::invalid(format!("blocks of {size} do not suit axis {axis} of shape {shape:?}")));
        };
        axes[axis as usize] = (extent / size, stride * size);
        axes.push((size, stride));
    }
    Ok(order.iter().map(|&axis| axes[axis as usize]).collect())
}

/// Where the nodes of a level start in the dense tensor, given those of the level above.
fn children(level: Level, parents: &[i64], extent: i64, stride: i64) -> Result<Vec<i64>> {
    if level.format() == DENSE {
        let size = i64::from(level.dense_size());
        ensure!(size == extent, "a level of its sparse storage has {size} positions for an axis of {extent}");
        return Ok(parents.iter().flat_map(|parent| (0..extent).map(move |n| parent + n * stride)).collect());
    }
    let (ends, positions) = (segments(level), indices(level));
    let sound = ends.len() == parents.len() + 1 && ends[0] == 0 && ends.is_sorted();
    ensure!(sound && ends[parents.len()] == positions.len() as i64, "the rows of its sparse storage do not add up");
    let mut offsets = Vec::new();
    for (parent, ends) in parents.iter().zip(ends.windows(2)) {
        let row = &positions[ends[0] as usize..ends[1] as usize];
        let inside = row.len() as i64 <= extent && row.iter().all(|position| (0..extent).contains(position));
        ensure!(inside, "a row of its sparse storage does not fit an axis of {extent}");
        offsets.extend(row.iter().map(|position| parent + position * stride));
    }
    Ok(offsets)
}

/// Where each row of a compressed level starts, and where the last ends.
pub fn segments(level: Level) -> Vec<i64> {
    widened(level.segments_i32().values(), level.segments_u16().values(), level.segments_u8().values())
}

/// The positions that the rows of a compressed level hold.
pub fn indices(level: Level) -> Vec<i64> {
    widened(level.indices_i32().values(), level.indices_u16().values(), level.indices_u8().values())
}

fn widened(wide: Vector<i32>, middling: Vector<u16>, narrow: Vector<u8>) -> Vec<i64> {
    numbers(wide).into_iter().chain(middling.iter().map(i64::from)).chain(narrow.iter().map(i64::from)).collect()
}
