//! `simplify-indices`: uses the ranges of integers to decide comparisons, minima and maxima, to drop loops that never
//! run, and to divide without sign where nothing is negative.

use coco::{Op, Result, Scalar, Type};
use phase::Context;

use super::rebuild::{Loop, Rebuild, Rewriter, rebuild};
use crate::walk::NodeMap;
use crate::{Def, Kernel, Node, Nodes, Stmt};

/// The assumed bound on task numbers and sizes: far past any real one, and small enough for sums not to wrap.
const HUGE: i128 = 1 << 56;

/// The most threads that a GPU's block can have.
const MOST_THREADS: i128 = 1024;

/// The least and the greatest value of any lane.
type Range = (i128, i128);

pub(super) fn run(kernel: &mut Kernel, _: &mut Context) -> Result<bool> {
    Ok(rebuild(kernel, Ranges::default()))
}

#[derive(Default)]
struct Ranges(NodeMap<Option<Range>>);

impl Rewriter for Ranges {
    fn for_loop(rebuild: &mut Rebuild<Self>, old: Loop, out: &mut Vec<Stmt>) {
        let ranges = &mut rebuild.rewriter;
        let range = (ranges.of(rebuild.nodes, old.start).0, ranges.of(rebuild.nodes, old.end).1 - 1);
        if range.0 <= range.1 {
            ranges.0.set(old.counter, Some(range));
            rebuild.keep_loop(old, out);
        }
    }

    fn value(&mut self, nodes: &mut Nodes, node: Node) -> Node {
        let ty = nodes.ty(node);
        let (false, Def::Apply(op, operands)) = (ty.element.is_float(), &nodes[node]) else { return node };
        let (least, greatest) = self.of(nodes, node);
        if least == greatest {
            return nodes.constant(Scalar::from_int(ty.element, least), ty.lanes);
        }
        let (&[x, y], true) = (&operands[..], ty.element.is_integer()) else { return node };
        let (a, b) = (self.of(nodes, x), self.of(nodes, y));
        match *op {
            Op::Min | Op::Max if a.1 <= b.0 || b.1 <= a.0 => [y, x][usize::from((a.1 <= b.0) == (*op == Op::Min))],
            Op::Rem | Op::FloorMod if 0 <= a.0 && a.1 < b.0 => x,
            Op::And if 0 <= a.0 && a.1 <= b.0 && b.0 == b.1 && (b.0 + 1).count_ones() == 1 => x,
            op @ (Op::Div | Op::Rem | Op::FloorDiv | Op::FloorMod)
                if ty.element == Type::I64 && a.0 >= 0 && b.0 >= 0 =>
            {
                // Narrow division is faster still, and by a constant needs only one 64-bit product.
                let unsigned = if a.1.max(b.1) <= u32::MAX.into() { Type::U32 } else { Type::U64 };
                let operands = [x, y].map(|operand| nodes.apply(Op::Cast(unsigned), &[operand]));
                let result =
                    nodes.apply(if matches!(op, Op::Div | Op::FloorDiv) { Op::Div } else { Op::Rem }, &operands);
                nodes.apply(Op::Cast(Type::I64), &[result])
            }
            _ => node,
        }
    }
}

impl Ranges {
    /// The node must be an integer or a `Bool`.
    fn of(&mut self, nodes: &Nodes, node: Node) -> Range {
        if let Some(range) = self.0.get(node) {
            return range;
        }
        let found = match &nodes[node] {
            Def::Const(value) => Some((value.to_int(), value.to_int())),
            Def::Bound(_) | Def::Words(_) | Def::Products(..) => None,
            Def::Size(_) => Some((-HUGE, HUGE)),
            Def::FirstTask | Def::EndTask | Def::RunStart => Some((0, HUGE)),
            Def::Thread => Some((0, MOST_THREADS - 1)),
            Def::Apply(_, operands) if nodes.ty(operands[0]).element.is_float() => None,
            Def::Apply(Op::Select, operands) => Some(hull(self.of(nodes, operands[1]), self.of(nodes, operands[2]))),
            Def::Apply(op, operands) => {
                operation(*op, self.of(nodes, operands[0]), self.of(nodes, operands[operands.len() - 1]))
            }
            Def::Permute(.., picks) if picks.contains(&None) => None,
            def => def.operands().map(|operand| self.of(nodes, operand)).reduce(hull),
        };
        // What leaves the type wraps, and may then be anything.
        let limits = nodes.ty(node).element.limits();
        let range = found.filter(|&range| hull(range, limits) == limits).unwrap_or(limits);
        self.0.set(node, Some(range));
        range
    }
}

fn hull(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The range of the result before it wraps.
fn operation(op: Op, a: Range, b: Range) -> Option<Range> {
    let corners = |combine: fn(i128, i128) -> i128| {
        let values = [combine(a.0, b.0), combine(a.0, b.1), combine(a.1, b.0), combine(a.1, b.1)];
        values.into_iter().map(|value| (value, value)).reduce(hull)
    };
    let truth = |always: bool, never: bool| Some((always.into(), (!never).into()));
    let (apart, same) = (a.1 < b.0 || b.1 < a.0, a.0 == a.1 && a == b);
    match op {
        Op::Cast(_) => Some(a),
        Op::Add => Some((a.0 + b.0, a.1 + b.1)),
        Op::Sub => Some((a.0 - b.1, a.1 - b.0)),
        Op::Mul => corners(i128::saturating_mul),
        Op::Min => Some((a.0.min(b.0), a.1.min(b.1))),
        Op::Max => Some((a.0.max(b.0), a.1.max(b.1))),
        Op::FloorDiv if b.0 > 0 => corners(i128::div_euclid),
        Op::Div if b.0 > 0 => corners(|a, b| a / b),
        Op::Div | Op::FloorDiv if a.0 >= 0 && b.0 >= 0 => Some((0, a.1)),
        Op::Rem | Op::FloorMod if a.0 >= 0 && b.0 >= 0 => Some((0, if b.0 > 0 { a.1.min(b.1 - 1) } else { a.1 })),
        Op::FloorMod if b.0 > 0 => Some((0, b.1 - 1)),
        Op::Shr if b.0 >= 0 && b.1 < 64 => corners(|a, b| a >> b),
        Op::And if b.0 >= 0 => Some((0, if a.0 >= 0 { a.1.min(b.1) } else { b.1 })),
        Op::Lt => truth(a.1 < b.0, a.0 >= b.1),
        Op::Le => truth(a.1 <= b.0, a.0 > b.1),
        Op::Eq => truth(same, apart),
        Op::Ne => truth(apart, same),
        _ => None,
    }
}
