//! Helpers for code that runs in a thread block: thread indices, bounds checks, unrolling and shared memory.

use coco::index::map;
use coco::{Index, Op, Type};
use lowering::Builder;
use mim::{BufferId, Def, Node, Stmt, ValueType, Warp};

/// The most bytes that a thread loads or stores at once.
pub const VECTOR_BYTES: i64 = 16;

pub struct Block {
    pub threads: i64,
    /// The thread's index in the block.
    pub thread: Index,
    /// The byte offset of the shared memory that the Group's locals leave free.
    pub free: i64,
}

impl Block {
    pub fn new(builder: &mut Builder, threads: i64, free: i64) -> Block {
        let thread = builder.kernel.nodes.intern(Def::Thread, ValueType::INDEX);
        Block { threads, thread: builder.bind(thread, threads.into()), free }
    }
}

/// The extents with the last divided by `run`, which is a vector's length.
pub fn in_runs(extents: &[Index], run: i64) -> Vec<Index> {
    let mut extents = extents.to_vec();
    extents.last_mut().into_iter().for_each(|last| *last = &*last / run);
    extents
}

/// The coordinates of the first element of vector `number`, which must be in range. Each is bound to a variable of its
/// own, so that addresses made from them stay affine.
pub fn delinearise(builder: &mut Builder, number: &Index, extents: &[Index], run: i64) -> Vec<Index> {
    let counts = in_runs(extents, run);
    let mut coordinates = match &counts[..] {
        [_] if builder.ranges.within(number, &counts[0]) && is_linear(number) => vec![number.clone()],
        _ => map::unflatten(number, &counts)
            .iter()
            .zip(&counts)
            .map(|(index, count)| bind_index(builder, index, count))
            .collect(),
    };
    coordinates.last_mut().into_iter().for_each(|last| *last = &*last * run);
    coordinates
}

fn is_linear(index: &Index) -> bool {
    let mut linear = true;
    index.for_each_call(&mut |_, _, _| linear = false);
    linear
}

/// Computes an index that lies in `0..extent` once, and returns a variable for it. A constant stays as it is.
pub fn bind_index(builder: &mut Builder, index: &Index, extent: &Index) -> Index {
    let index = if extent.is(1) { Index::ZERO } else { builder.ranges.simplify(index) };
    if index.fixed().is_some() {
        return index;
    }
    let (value, most) = (builder.index(&index), builder.ranges.bounds(&index).1);
    builder.bind(value, extent.fixed().map_or(extent.clone(), |extent| extent.min(most.saturating_add(1)).into()))
}

/// `min(index, extent - 1)`, so that a thread past the end can load without a guard.
pub fn clamped(builder: &Builder, index: &Index, extent: &Index) -> Index {
    builder.ranges.simplify(&index.lesser(extent - 1))
}

/// The condition that each non-negative index is below its extent. `None` if that always holds.
pub fn in_bounds(builder: &mut Builder, limits: &[(&Index, &Index)]) -> Option<Node> {
    let mut all = None;
    for (index, extent) in limits {
        let index = builder.ranges.simplify(index);
        if !builder.ranges.less(&index, extent) {
            let holds = builder.within(&index, extent);
            all = Some(all.map_or(holds, |all| builder.apply(Op::And, &[all, holds])));
        }
    }
    all
}

pub fn when_in_bounds(builder: &mut Builder, limits: &[(&Index, &Index)], write: impl FnOnce(&mut Builder)) {
    if limits.iter().any(|(index, extent)| builder.ranges.nonnegative(&(*index - *extent))) {
        return;
    }
    match in_bounds(builder, limits) {
        Some(condition) => builder.when(condition, write),
        None => write(builder),
    }
}

/// A loop over `0..count`, unrolled `copies` times. `write` gets an iteration's steps together, so that their loads
/// overlap.
pub fn unrolled(builder: &mut Builder, count: &Index, copies: i64, mut write: impl FnMut(&mut Builder, &[Index])) {
    let (trips, rest) = (count / copies, count % copies);
    let steps = |first: Index, count: i64| (0..count).map(|step| &first + step).collect::<Vec<_>>();
    builder.repeat(&trips, 1, |builder, trip| write(builder, &steps(trip * copies, copies)));
    match rest.fixed() {
        Some(rest) => write(builder, &steps(trips * copies, rest)),
        None => builder.repeat(&rest, 1, |builder, step| write(builder, &[trips * copies + step])),
    }
}

/// The offset counts elements.
pub fn load_shared(builder: &mut Builder, offset: &Index, element: Type, lanes: i64) -> Node {
    let result = builder.kernel.nodes.bound(ValueType { element, lanes: lanes as u32 });
    let offset = builder.index(&builder.ranges.simplify(offset));
    builder.push(Stmt::Load { result, buffer: BufferId::SHARED, offset, mask: None });
    result
}

pub fn store_shared(builder: &mut Builder, offset: &Index, value: Node) {
    let offset = builder.index(&builder.ranges.simplify(offset));
    builder.push(Stmt::Store { buffer: BufferId::SHARED, offset, value });
}

/// Combines the terms from left to right. There must be one at least.
pub fn fold(builder: &mut Builder, op: Op, terms: impl IntoIterator<Item = Node>) -> Node {
    terms.into_iter().reduce(|a, b| builder.apply(op, &[a, b])).expect("there is a term")
}

pub fn warp_op(builder: &mut Builder, operation: Warp, operands: &[Node], ty: ValueType) -> Node {
    let result = builder.kernel.nodes.bound(ty);
    builder.push(Stmt::Warp { result, operation, operands: operands.to_vec() });
    result
}
