//! Lays out the one block of memory that a session has on a microcontroller.

use coco::{Bag, Error, Result};
use mim::World;
use mim::program::{Carry, Entry, Port, Size};

use crate::tables::c;

/// No chip has as much, and sums of such sizes stay within 32 bits.
const MOST_BYTES: i64 = 1 << 30;

const POINTER_BYTES: i64 = 4;

pub struct Block {
    /// The offsets of `Layout` in `support/program.h`, in its order.
    pub(crate) starts: [i32; 9],
    pub(crate) carried: Vec<i32>,
    /// What a session needs if the caller gives a buffer for every output.
    pub least_bytes: i64,
    /// With room to lend every output, and to take those as the next run's inputs.
    pub bytes: i64,
    /// The inputs and outputs of the entry that has most.
    pub port_bytes: i64,
}

fn unbounded(what: &str) -> Error {
    Error::usage(format!(
        "a microcontroller's memory is planned ahead, and {what} may need over 1 GiB; \
         fix or bound the dimensions with --shape or --dim"
    ))
}

fn aligned(bytes: i64) -> i64 {
    (bytes + c::BLOCK_ALIGNMENT - 1) / c::BLOCK_ALIGNMENT * c::BLOCK_ALIGNMENT
}

fn room(port: &Port) -> Result<i64> {
    port.most_bytes
        .filter(|&bytes| bytes <= MOST_BYTES)
        .map(aligned)
        .ok_or_else(|| unbounded(&format!("{:?}", port.name)))
}

fn rooms(ports: &[Port]) -> Result<i64> {
    ports.iter().map(room).sum()
}

fn temporaries(size: Size) -> Result<i64> {
    size.fixed().filter(|&bytes| bytes <= MOST_BYTES).ok_or_else(|| unbounded("what the model computes"))
}

/// A session does not keep a carried tensor's shape, but only its length.
fn carried_room(Carry { input, growth, .. }: &Carry) -> Result<i64> {
    let is_known =
        |(axis, size): (usize, &Size)| matches!(size, Size::Fixed(_)) || growth.is_some_and(|it| it.axis == axis);
    let remedy = "fix them with --shape or --dim";
    let fault =
        || Error::usage(format!("carried input {:?} has open dimensions besides its length; {remedy}", input.name));
    input.shape.iter().enumerate().all(is_known).then(|| room(input)).ok_or_else(fault)?
}

impl Block {
    /// `None` unless the World is a microcontroller's.
    pub fn of(world: &World) -> Result<Option<Block>> {
        if !world.spec.is_microcontroller() {
            return Ok(None);
        }
        let program = &world.program;
        let most = |bytes: &dyn Fn(&Entry) -> Result<i64>| {
            program.entries.iter().try_fold(0, |most, entry| Ok::<_, Error>(bytes(entry)?.max(most)))
        };
        let port_bytes = most(&|entry| Ok(rooms(&entry.inputs)? + rooms(&entry.outputs)?))?;
        if program.entries.iter().any(Entry::reserves_blocks) {
            return Err(unbounded("a tensor whose size depends on data"));
        }
        let mut end = most(&|entry| temporaries(entry.arena_bytes))?;
        let mut take = |bytes: i64| {
            let start = aligned(end);
            end = start + bytes;
            start
        };
        let (scratch, state) =
            (take(most(&|entry| temporaries(entry.scratch_bytes))?), take(program.state.bytes as i64));
        let mut carried = Vec::new();
        for name in program.carried() {
            let uses = program.entries.iter().flat_map(|entry| {
                let own = (0..).zip(&entry.carries).filter(|(_, carry)| carry.input.name == *name);
                own.map(move |(n, carry)| {
                    (carry, entry.in_place.iter().any(|it| it.output == entry.outputs.len() as u32 + n))
                })
            });
            let bytes = uses.clone().try_fold(0, |most, (carry, _)| carried_room(carry).map(|own| own.max(most)))?;
            let first = take(bytes);
            carried.extend([first, if uses.clone().all(|(_, is_in_place)| is_in_place) { first } else { take(bytes) }]);
        }
        let sizes = take(8 * most(&|entry| Ok(entry.slots.into()))?);
        let dims = take(8 * most(&|entry| Ok(entry.outputs.iter().map(|port| port.shape.len() as i64).sum()))?);
        let regions = most(&|entry| Ok(c::FIRST_PORT + entry.all_inputs().chain(entry.all_outputs()).count() as i64))?;
        let places = most(&|entry| Ok(entry.steps.iter().map(|step| step.buffers.len() as i64).max().unwrap_or(0)))?;
        let [bindings, buffers, lengths, session] = [
            c::BINDING_BYTES * regions,
            POINTER_BYTES * places,
            c::CARRIED_BYTES * carried.len() as i64 / 2,
            c::SESSION_BYTES,
        ]
        .map(&mut take);
        // A kernel may read past a bag's end.
        let end = take(0).max(sizes + Bag::ALIGNMENT);
        // A byte is spare even after aligning, so that an empty lent output lies in no buffer of the caller's.
        let least_bytes = end + c::BLOCK_ALIGNMENT;
        let bytes = least_bytes + 2 * most(&|entry| rooms(&entry.outputs))?;
        if bytes > MOST_BYTES {
            return Err(unbounded("a session"));
        }
        let starts = [scratch, state, sizes, dims, bindings, buffers, lengths, session, end].map(|start| start as i32);
        Ok(Some(Block {
            starts,
            carried: carried.iter().map(|&it| it as i32).collect(),
            least_bytes,
            bytes,
            port_bytes,
        }))
    }
}
