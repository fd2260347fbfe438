//! The copies between a GPU and its host.
//!
//! A bag that the host alone uses never moves. Any other is at home on the GPU: it comes over before the host uses it,
//! unless the host's copy is still good, and goes back after the host has written it.

use std::collections::BTreeSet;

use coco::spec::Device;
use coco::{BagId, Control, Function, Role, Uses, Work};

/// What one instruction needs.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Transfers {
    /// To the host.
    pub before: Vec<BagId>,
    /// To the GPU.
    pub after: Vec<BagId>,
}

/// `on_host` is in rising order.
pub fn place(function: &Function, on_host: &[usize], device: Device) -> Vec<Transfers> {
    let mut all = vec![Transfers::default(); function.body.len()];
    if device == Device::Cpu {
        return all;
    }
    let uses = Uses::of(function);
    let is_hosts = |position: &usize| {
        on_host.binary_search(position).is_ok() || matches!(function.body[*position].work, Work::Control(_))
    };
    let moves = |&bag: &BagId| match function[bag].role {
        Role::Constant(_) => false,
        Role::Temporary | Role::Variable => !uses.readers(bag).iter().chain(uses.writers(bag)).all(is_hosts),
        _ => true,
    };
    let mut good = BTreeSet::new();
    for (position, (instr, transfers)) in function.body.iter().zip(&mut all).enumerate() {
        let writes = instr.writes(function);
        if !is_hosts(&position) {
            writes.iter().for_each(|bag| _ = good.remove(bag));
            continue;
        }
        transfers.after = writes.into_iter().filter(moves).collect();
        // What goes back is the whole bag, with what others have written.
        let partial = |bag: &BagId| function[*bag].role.is_mutable() || uses.writers(*bag)[0] < position;
        let needed =
            instr.reads(function).into_iter().filter(moves).chain(transfers.after.iter().copied().filter(partial));
        transfers.before = needed.filter(|&bag| good.insert(bag)).collect();
        good.extend(&transfers.after);
        // A jump may land here, and a new dimension may move the bags that lie above others.
        if matches!(&instr.work, Work::Control(control) if !matches!(control, Control::Require(_))) {
            good.clear();
        }
    }
    all
}
