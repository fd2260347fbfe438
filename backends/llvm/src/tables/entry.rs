//! The tables of one entry: its ports, steps and script.

use coco::spec::Device;
use mim::program::{Action, Entry, Place, Region, Size};
use mim::{Kernel, Stmt};

use super::constant::{Pointer, Tables, c};
use crate::timing;
use crate::variant::Variant;
use crate::weights::Placement;

fn size(size: Size) -> c::Size {
    match size {
        Size::Fixed(fixed) => c::Size { fixed, slot: -1 },
        Size::Slot(slot) => c::Size { fixed: 0, slot: slot.into() },
    }
}

fn region(entry: &Entry, region: Region) -> i64 {
    let (inputs, outputs) = (entry.all_inputs().count() as i64, entry.all_outputs().count() as i64);
    match region {
        Region::Arena => c::ARENA,
        Region::Weights => c::WEIGHTS,
        Region::State => c::STATE,
        Region::Scratch => c::SCRATCH,
        Region::Input(index) => c::FIRST_PORT + i64::from(index),
        Region::Output(index) => c::FIRST_PORT + inputs + i64::from(index),
        Region::Block(index) => c::FIRST_PORT + inputs + outputs + i64::from(index),
    }
}

fn offset(place: &Place, weights: &Placement) -> c::Size {
    match (place.region, place.offset) {
        (Region::Weights, Size::Fixed(offset)) => size(Size::Fixed(weights.offset(offset))),
        (_, offset) => size(offset),
    }
}

impl Tables {
    /// In a timed library, `timed_from` is the number of the entry's first step.
    pub fn entry(
        &mut self,
        variant: &Variant,
        entry: &Entry,
        weights: &Placement,
        timed_from: Option<usize>,
    ) -> c::Entry {
        let whole = [Action::Run(0..entry.steps.len() as u32)];
        let script = if entry.script.is_empty() { &whole } else { &entry.script[..] };
        let reserves = |action: &Action| if let Action::Reserve { region, .. } = action { Some(*region) } else { None };
        let reserved: Vec<_> = script.iter().filter_map(reserves).collect();
        let regions = entry.steps.iter().flat_map(|step| &step.buffers).map(|place| &place.region).chain(&reserved);
        let blocks = regions.filter_map(|region| if let Region::Block(n) = region { Some(n + 1) } else { None }).max();
        let under = |n: u32| entry.in_place.iter().find(|pair| pair.output == n).map_or(-1, |pair| pair.input.into());
        let output = |(port, n)| (port, reserved.contains(&Region::Output(n)), under(n));
        let ports = entry.all_inputs().map(|port| (port, false, -1)).chain(entry.all_outputs().zip(0..).map(output));
        let described = self.describe_entry(entry, entry.all_inputs(), entry.all_outputs());
        let carried = variant.world.program.carried();

        let mut places = Vec::new();
        let steps = self.array(entry.steps.iter().enumerate(), |tables, (number, step)| {
            let launch = variant.on_gpu.binary_search_by_key(&step.kernel, |(id, _)| *id).ok();
            let (first_place, symbol) = (places.len() as i32, variant.symbol(step.kernel));
            let kernel @ Kernel { buffers, nodes, .. } = &variant.world.kernels[step.kernel.0 as usize];
            places.extend(step.buffers.iter().zip(buffers).map(|(place, buffer)| c::Place {
                region: region(entry, place.region) as i32,
                offset: offset(place, weights),
                memory: if launch.is_some() { c::MODELC_CUDA } else { c::MODELC_HOST } as i32,
                dense_bytes: match (place.region, launch, nodes.as_const(buffer.bytes)) {
                    (Region::Weights, None, Some(bytes)) if !buffer.is_looked_up => bytes.to_int() as i64,
                    _ => 0,
                },
            }));
            c::Step {
                kernel: match (launch, timed_from) {
                    (Some(_), _) => Pointer::null(),
                    (None, None) => Pointer::to(&symbol),
                    (None, Some(first)) => {
                        Pointer::to(&timing::define_wrapper(&mut tables.text, first + number, &symbol))
                    }
                },
                launch: launch.unwrap_or(0) as i32,
                first_place,
                tasks: size(step.tasks),
                is_optional: step.is_optional.into(),
                cycles: step.cycles.min(1 << 48) as i64,
                // Firmware has no flash to spare for the name of a step that cannot fail.
                label: match variant.block {
                    None => tables.string(&step.label),
                    Some(_) if !kernel.any_stmt(|stmt| matches!(stmt, Stmt::Fault)) => Pointer::null(),
                    Some(_) => tables.string(&format!("an index is out of range in {}", step.label)),
                },
            }
        });
        c::Entry {
            described: self.global(described),
            carries: self.array(&entry.carries, |_, carry| c::Carry {
                number: carried.iter().position(|name| **name == carry.input.name).expect("it is listed") as i64,
                axis: carry.growth.map_or(-1, |growth| growth.axis as i64),
                length_slot: carry.growth.map_or(-1, |growth| growth.length.into()),
                next_length: size(carry.growth.map_or(Size::Fixed(0), |growth| growth.next)),
            }),
            carry_count: entry.carries.len() as i64,
            ports: self.array(ports, |tables, (port, is_data_dependent, in_place_of)| c::Shape {
                in_place_of,
                dims: tables.array(&port.shape, |_, &extent| size(extent)),
                element_bytes: port.ty.bytes() as i64,
                type_name: tables.string(port.ty.name()),
                is_data_dependent: is_data_dependent.into(),
            }),
            dims: self.array(&entry.dims, |_, dim| c::Bounds { min: dim.min.max(0), max: dim.max }),
            dim_count: entry.dims.len() as i64,
            slot_count: entry.slots.into(),
            shape_kernels: self.array(&entry.shape_kernels, |_, &id| Pointer::to(&variant.symbol(id))),
            shape_kernel_count: entry.shape_kernels.len() as i64,
            checks: self.array(&entry.checks, |tables, check| c::Check {
                slot: check.slot.into(),
                message: tables.string(&check.message),
            }),
            check_count: entry.checks.len() as i64,
            arena_bytes: size(entry.arena_bytes),
            scratch_bytes: size(entry.scratch_bytes),
            steps,
            step_count: entry.steps.len() as i64,
            place_count: places.len() as i64,
            places: self.array(places, |_, place| place),
            script: self.array(script, |tables, action| tables.action(entry, action, weights)),
            action_count: script.len() as i64,
            block_count: blocks.unwrap_or(0).into(),
        }
    }

    fn action(&mut self, entry: &Entry, action: &Action, weights: &Placement) -> c::Action {
        let zero = Size::Fixed(0);
        let plain = |kind, number, amount| c::Action {
            kind,
            number,
            amount: size(amount),
            offset: size(zero),
            targets: Pointer::null(),
            target_count: 0,
            first_shape_kernel: 0,
            end_shape_kernel: 0,
            text: Pointer::null(),
        };
        match action {
            Action::Run(steps) => plain(c::RUN, steps.start.into(), Size::Fixed(steps.end.into())),
            Action::Define { from, slots, shape_kernels, label } => c::Action {
                offset: offset(from, weights),
                targets: self.array(slots, |_, (slot, range)| c::SlotRange {
                    slot: (*slot).into(),
                    min: *range.start(),
                    max: *range.end(),
                }),
                target_count: slots.len() as i64,
                first_shape_kernel: shape_kernels.start as i64,
                end_shape_kernel: shape_kernels.end as i64,
                text: self.string(label),
                ..plain(c::DEFINE, region(entry, from.region), zero)
            },
            Action::Require(check) => {
                c::Action { text: self.string(&check.message), ..plain(c::REQUIRE, check.slot.into(), zero) }
            }
            Action::Jump { to, unless } => plain(c::JUMP, (*to).into(), *unless),
            Action::Reserve { region: reserved, bytes } => plain(c::RESERVE, region(entry, *reserved), *bytes),
            Action::Transfer { to, place, bytes } => {
                let kind = if *to == Device::Cpu { c::DOWNLOAD } else { c::UPLOAD };
                c::Action { offset: offset(place, weights), ..plain(kind, region(entry, place.region), *bytes) }
            }
        }
    }
}
