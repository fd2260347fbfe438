//! The actions that take a run through its steps: jumps for control flow, memory for sizes that depend on data, and
//! transfers between a GPU and its host.

use std::ops::Range;

use coco::spec::Device;
use coco::{BagId, Control, Function, Instr, Role, Work};
use mim::program::{Action, Program};

use super::memory::Memory;
use super::origins::Origins;
use super::sizes::Sizes;
use super::transfers::Transfers;

/// `steps` has those of each instruction. The script is empty if the steps just run in order. Its `Define`s name no
/// shape kernels yet.
pub fn script(
    function: &Function,
    body: &[Instr],
    steps: &[Range<u32>],
    transfers: &[Transfers],
    memory: &mut Memory,
    sizes: &mut Sizes,
    program: &mut Program,
) -> Vec<Action> {
    let has_transfers = transfers.iter().any(|each| *each != Transfers::default());
    if !has_transfers && !body.iter().any(|instr| matches!(instr.work, Work::Control(_))) {
        return Vec::new();
    }
    let targets = coco::jumps(body).expect("the function is verified");
    let (mut script, mut starts) = (Vec::new(), Vec::new());
    let mut reserved = vec![false; function.bags.len()];
    // A variable may change its size between any two writes. Other bags keep theirs.
    let mut reserve = |bag: BagId, memory: &Memory, sizes: &mut Sizes| {
        let again = std::mem::replace(&mut reserved[bag.0], true) && function[bag].role != Role::Variable;
        memory
            .late_region(bag)
            .filter(|_| !again)
            .map(|region| Action::Reserve { region, bytes: sizes.of_bag(&function[bag]) })
    };
    // The first action that later steps may be added to: no jump lands after it.
    let mut open = 0;
    for (position, instr) in body.iter().enumerate() {
        starts.push(script.len() as u32);
        script.extend(instr.writes(function).into_iter().filter_map(|bag| reserve(bag, memory, sizes)));
        let mut transfer = |bags: &[BagId], to: Device, script: &mut Vec<Action>| {
            for &bag in bags {
                let place = memory.places(&[bag], &Origins::new(), sizes, program)[0];
                script.push(Action::Transfer { to, place, bytes: sizes.of(&function[bag].bytes().greater(0)) });
            }
        };
        transfer(&transfers[position].before, Device::Cpu, &mut script);
        let Work::Control(control) = &instr.work else {
            match script[open..].last_mut() {
                Some(Action::Run(run)) => run.end = steps[position].end,
                _ => script.push(Action::Run(steps[position].clone())),
            }
            transfer(&transfers[position].after, Device::Cuda, &mut script);
            continue;
        };
        let to = targets[position] as u32;
        script.extend(match control {
            Control::Define { dims, from } => {
                let place = memory.places(&[*from], &Origins::new(), sizes, program)[0];
                let bounded = |&n: &usize| (n as u32, function.dims[n].min..=function.dims[n].max);
                Some(Action::Define {
                    from: place,
                    slots: dims.iter().map(bounded).collect(),
                    shape_kernels: 0..0,
                    label: instr.nodes.join(", "),
                })
            }
            Control::Require(constraint) => Some(Action::Require(sizes.check(function, constraint))),
            Control::If(index) => Some(Action::Jump { to, unless: sizes.of(index) }),
            Control::Break(index) => Some(Action::Jump { to, unless: sizes.is_zero(index) }),
            Control::Else | Control::End if to as usize != position + 1 => {
                Some(Action::Jump { to, unless: sizes.of(&0.into()) })
            }
            Control::Else | Control::End | Control::Loop => None,
        });
        open = script.len();
    }
    starts.push(script.len() as u32);
    for action in &mut script {
        if let Action::Jump { to, .. } = action {
            *to = starts[*to as usize];
        }
    }
    // An output that nothing writes is empty, but still needs its storage.
    script.extend(function.outputs.iter().filter_map(|port| reserve(port.bag, memory, sizes)));
    script
}
