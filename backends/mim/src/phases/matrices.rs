//! `expand-matrices`: computes in plain arithmetic what was planned for matrix and `bf16` instructions, and takes their
//! features from the spec. The same packing and addresses then run on a processor that lacks them.

use coco::{Op, Result, Scalar, Type};
use phase::Context;

use super::rebuild::{Rewriter, rebuild};
use crate::{BufferId, Def, MATRIX_SIDE, Matrix, MatrixShape, Node, Nodes, Stmt, ValueType, World};

/// Those that no kernel needs afterwards.
const FEATURES: [&str; 7] = ["amx-tile", "amx-int8", "amx-bf16", "avx512bf16", "sse4a", "i8mm", "bf16"];

pub(super) fn run(world: &mut World, _: &mut Context) -> Result<bool> {
    let changed = world.kernels.iter_mut().fold(false, |changed, kernel| rebuild(kernel, Expand) | changed);
    let plain = world.spec.retaining(|name| !FEATURES.contains(&name));
    Ok(std::mem::replace(&mut world.spec, plain) != world.spec || changed)
}

struct Expand;

impl Rewriter for Expand {
    fn value(&mut self, nodes: &mut Nodes, node: Node) -> Node {
        let Def::Products(side, [a, b, sum]) = nodes[node] else { return node };
        let steps = nodes.ty(a).lanes * side / nodes.ty(sum).lanes;
        add_products(nodes, [a, b], sum, steps, |lane| [lane / side, lane / (side * side) * side + lane % side])
    }

    /// The sums lie on the stack throughout.
    fn stmt(&mut self, nodes: &mut Nodes, stmt: Stmt, out: &mut Vec<Stmt>) {
        match stmt {
            Stmt::Matrix { shape, operation: Matrix::Clear, .. } => {
                let value = nodes.constant(Scalar::zero(Type::I32), MATRIX_SIDE);
                out.push(repeat(nodes, shape.rows * shape.blocks()[1], |nodes, n| {
                    let size = nodes.int(MATRIX_SIDE.into());
                    vec![Stmt::Store { buffer: BufferId::STACK, offset: nodes.apply(Op::Mul, &[n, size]), value }]
                }));
            }
            Stmt::Matrix { shape, operation: Matrix::Multiply(ty, buffers), operands } => {
                out.push(repeat(nodes, shape.rows, |nodes, row| {
                    vec![repeat(nodes, shape.words, |nodes, word| {
                        multiply(nodes, shape, (ty, buffers), &operands, [row, word])
                    })]
                }));
            }
            Stmt::Matrix { operation: Matrix::Store, .. } => {}
            _ => out.push(stmt),
        }
    }
}

/// Adds to each lane of the sum the products of a run of so many steps from each factor. `runs` numbers those.
fn add_products(nodes: &mut Nodes, factors: [Node; 2], sum: Node, steps: u32, runs: impl Fn(u32) -> [u32; 2]) -> Node {
    let ValueType { element, lanes } = nodes.ty(sum);
    (0..steps).fold(sum, |sum, step| {
        let wide = [0, 1].map(|n| {
            let picks = (0..lanes).map(|lane| Some(runs(lane)[n] * steps + step));
            let narrow = nodes.permute(factors[n], factors[n], picks.collect());
            nodes.apply(Op::Cast(element), &[narrow])
        });
        let product = nodes.apply(Op::Mul, &wide);
        nodes.apply(Op::Add, &[sum, product])
    })
}

fn repeat(nodes: &mut Nodes, count: u32, body: impl FnOnce(&mut Nodes, Node) -> Vec<Stmt>) -> Stmt {
    let (counter, start, end) = (nodes.bound(ValueType::INDEX), nodes.int(0), nodes.int(count.into()));
    Stmt::For { counter, start, end, unroll: 1, body: body(nodes, counter) }
}

/// What one word of one row adds to that row's sums.
fn multiply(
    nodes: &mut Nodes,
    shape: MatrixShape,
    (ty, [data, weights]): (Type, [BufferId; 2]),
    operands: &[Node],
    [row, word]: [Node; 2],
) -> Vec<Stmt> {
    let (weight, total) = if ty.is_float() { (ty, Type::F32) } else { (Type::I8, Type::I32) };
    let (steps, mut body) = (32 / ty.bits(), Vec::new());
    let at = |nodes: &mut Nodes, first: Node, count: Node, stride: Node| {
        let distance = nodes.apply(Op::Mul, &[count, stride]);
        nodes.apply(Op::Add, &[first, distance])
    };
    let load = |nodes: &mut Nodes, body: &mut Vec<Stmt>, buffer, offset, element, lanes| {
        let result = nodes.bound(ValueType { element, lanes });
        body.push(Stmt::Load { result, buffer, offset, mask: None });
        result
    };
    let (start, size) = (at(nodes, operands[0], row, operands[1]), nodes.int(steps.into()));
    let offset = at(nodes, start, word, size);
    let a = load(nodes, &mut body, data, offset, ty, steps);
    for (column, &first) in (0..).step_by(MATRIX_SIDE as usize).zip(&operands[3..]) {
        let offset = at(nodes, first, word, operands[2]);
        let b = load(nodes, &mut body, weights, offset, weight, steps * MATRIX_SIDE);
        let (column, pitch) = (nodes.int(column), nodes.int(shape.pitch().into()));
        let offset = at(nodes, column, row, pitch);
        let sum = load(nodes, &mut body, BufferId::STACK, offset, total, MATRIX_SIDE);
        let value = add_products(nodes, [a, b], sum, steps, |lane| [0, lane]);
        body.push(Stmt::Store { buffer: BufferId::STACK, offset, value });
    }
    body
}
