//! Control flow, as markers among the instructions, and the dimensions that a run computes from data.
//!
//! Conditions and loop counters are dimensions too, so any index may use them. A temporary that is written inside a
//! block is not used after it: results leave through variables. A dimension is defined again only where no temporary
//! that depends on it is alive.

use crate::{BagId, Constraint, Index, Instr, Work};

#[derive(Clone, Debug, PartialEq)]
pub enum Control {
    /// Gives each dimension the next element of an `I64` bag. A value out of its range fails the run.
    Define {
        dims: Vec<usize>,
        from: BagId,
    },
    /// Fails the run unless the constraint holds here.
    Require(Constraint),
    /// Runs up to its `Else` or `End` if the index is not zero, and otherwise what follows the `Else`.
    If(Index),
    Else,
    /// Repeats up to its `End`.
    Loop,
    /// Leaves the innermost loop if the index is not zero.
    Break(Index),
    End,
}

/// The jump target of each position. An `If` jumps if its index is zero, a `Break` if its index is not, and `Else` and
/// `End` always do. `None` if the markers do not nest.
pub fn jumps(body: &[Instr]) -> Option<Vec<usize>> {
    let mut targets: Vec<usize> = (1..=body.len()).collect();
    // Each open block: whether it is a loop, its latest marker, and its breaks.
    let mut open: Vec<(bool, usize, Vec<usize>)> = Vec::new();
    for (position, instr) in body.iter().enumerate() {
        let Work::Control(control) = &instr.work else { continue };
        match control {
            Control::Define { .. } | Control::Require(_) => {}
            Control::If(_) | Control::Loop => open.push((*control == Control::Loop, position, Vec::new())),
            Control::Break(_) => open.iter_mut().rfind(|block| block.0)?.2.push(position),
            Control::Else => {
                let start = std::mem::replace(&mut open.last_mut()?.1, position);
                matches!(body[start].work, Work::Control(Control::If(_))).then_some(())?;
                targets[start] = position + 1;
            }
            Control::End => match open.pop()? {
                (true, start, breaks) => {
                    breaks.into_iter().for_each(|exit| targets[exit] = position + 1);
                    targets[position] = start;
                }
                (false, start, _) => targets[start] = position + 1,
            },
        }
    }
    open.is_empty().then_some(targets)
}
