//! `check-accesses`: a load or store that would leave its buffer is skipped, and makes the kernel fault.

use coco::{Op, Result};
use phase::Context;

use super::rebuild::{Rewriter, rebuild};
use crate::{Buffer, BufferId, Kernel, Node, Nodes, STACK_BYTES, Stmt, ValueType};

pub(super) fn run(kernel: &mut Kernel, _: &mut Context) -> Result<bool> {
    let mut buffers = kernel.buffers.clone();
    let bytes = kernel.nodes.int(kernel.launch.map_or(STACK_BYTES, |launch| launch.shared_bytes).into());
    buffers.push(Buffer { bytes, slack: 0, is_constant: false, is_looked_up: false });
    Ok(rebuild(kernel, Check(buffers)))
}

/// The buffers, and then the shared memory or the stack.
struct Check(Vec<Buffer>);

impl Check {
    fn buffer(&self, id: BufferId) -> Buffer {
        self.0[(id.0 as usize).min(self.0.len() - 1)]
    }
}

impl Rewriter for Check {
    fn stmt(&mut self, nodes: &mut Nodes, stmt: Stmt, out: &mut Vec<Stmt>) {
        match stmt {
            Stmt::Store { buffer, offset, value } => {
                let ty = nodes.ty(value);
                let elements = elements(nodes, self.buffer(buffer).bytes, 0, ty);
                let condition = fits(nodes, offset, ty.lanes, elements);
                out.push(Stmt::If { condition, then: vec![stmt], otherwise: vec![Stmt::Fault] });
            }
            Stmt::Copy { into, ty, buffer, offset, mask, .. } => {
                let [target, source] = [(BufferId::SHARED, into), (buffer, offset)].map(|(buffer, offset)| {
                    let elements = elements(nodes, self.buffer(buffer).bytes, 0, ty);
                    fits(nodes, offset, ty.lanes, elements)
                });
                let both = nodes.apply(Op::And, &[target, source]);
                let condition = mask.map_or(both, |mask| nodes.apply(Op::Select, &[mask, both, target]));
                out.push(Stmt::If { condition, then: vec![stmt], otherwise: vec![Stmt::Fault] });
            }
            Stmt::Load { result, buffer, offset, mask } => {
                let (Buffer { bytes, slack, .. }, ty) = (self.buffer(buffer), nodes.ty(result));
                let elements = elements(nodes, bytes, slack, ty);
                let condition = match mask {
                    Some(mask) => masked_lanes_fit(nodes, offset, mask, elements),
                    None => fits(nodes, offset, ty.lanes, elements),
                };
                // The result stays bound in this block, so the load is skipped by its mask.
                let allowed = nodes.splat(condition, ty.lanes);
                let mask = Some(mask.map_or(allowed, |mask| nodes.apply(Op::And, &[mask, allowed])));
                out.push(Stmt::If { condition, then: Vec::new(), otherwise: vec![Stmt::Fault] });
                out.push(Stmt::Load { result, buffer, offset, mask });
            }
            _ => out.push(stmt),
        }
    }
}

/// How many elements of the type lie within the bytes and the slack.
fn elements(nodes: &mut Nodes, bytes: Node, slack: u32, ty: ValueType) -> Node {
    let (slack, width) = (nodes.int(slack.into()), nodes.int(ty.element.bytes() as i64));
    let reach = nodes.apply(Op::Add, &[bytes, slack]);
    nodes.apply(Op::FloorDiv, &[reach, width])
}

fn fits(nodes: &mut Nodes, offset: Node, lanes: u32, elements: Node) -> Node {
    let (zero, lanes) = (nodes.int(0), nodes.int(lanes.into()));
    let last = nodes.apply(Op::Sub, &[elements, lanes]);
    let sides = [nodes.apply(Op::Le, &[zero, offset]), nodes.apply(Op::Le, &[offset, last])];
    nodes.apply(Op::And, &sides)
}

fn masked_lanes_fit(nodes: &mut Nodes, offset: Node, mask: Node, elements: Node) -> Node {
    let always = nodes.constant(true, 1);
    (0..nodes.ty(mask).lanes).fold(always, |all, lane| {
        let (read, step) = (nodes.lane(mask, lane), nodes.int(lane.into()));
        let offset = nodes.apply(Op::Add, &[offset, step]);
        let inside = fits(nodes, offset, 1, elements);
        let fine = nodes.apply(Op::Select, &[read, inside, always]);
        nodes.apply(Op::And, &[all, fine])
    })
}
