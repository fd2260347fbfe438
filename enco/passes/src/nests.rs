//! `fuse-attention`, `form-groups` and `block-reductions`: each asks the backend's planner for one kind of loop nest,
//! and puts its answers in place of the instructions that they compute.

use coco::schedule::Nesting;
use coco::{Backend, Function, Instr, Result};
use phase::Context;

use crate::{CachedUses, eliminate_dead};

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend, kind: Nesting) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let nests = backend.nests(function, &uses, kind, cx.spec());
    let count = nests.len();
    let mut body: Vec<Vec<Instr>> = std::mem::take(&mut function.body).into_iter().map(|instr| vec![instr]).collect();
    for nest in nests {
        let replaced = nest.replaces.iter().flat_map(|&position| std::mem::take(&mut body[position]));
        let mut nodes: Vec<String> = replaced.flat_map(|instr| instr.nodes).collect();
        nodes.dedup();
        let last = *nest.replaces.last().expect("a nest replaces something");
        body[last] = nest.works.into_iter().map(|work| Instr { work, nodes: nodes.clone() }).collect();
    }
    function.body = body.into_iter().flatten().collect();
    let counter = match kind {
        Nesting::Attention => "attentions",
        Nesting::Chains { .. } => "groups",
        Nesting::Reductions => "blocked-reductions",
    };
    cx.count(counter, count);
    Ok(eliminate_dead::compact(function) || count > 0)
}
