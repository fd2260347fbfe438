//! Follows a function's control flow.

use super::execute;
use super::memory::Memory;
use crate::{Control, Error, Result, Role, Scalar, Type, Work, jumps};

/// Runs a range of the body, which must not cut through a branch or a loop.
pub(super) fn walk(memory: &mut Memory, positions: std::ops::Range<usize>) -> Result<()> {
    let function = memory.function;
    let targets = jumps(&function.body).ok_or_else(|| Error::bug("the blocks do not nest"))?;
    let mut position = positions.start;
    while let Some(instr) = function.body[..positions.end].get(position) {
        let jumped = match &instr.work {
            Work::Control(control) => decide(control, memory),
            _ => execute(instr, memory).map(|()| false),
        };
        // A bad lookup is reported first: clamped into an empty bag it is also out of bounds, but that is no compiler
        // bug.
        let jumped = memory.check_lookups().and(jumped);
        let jumped = jumped.map_err(|error| error.within(format_args!("instruction {position} {:?}", instr.nodes)))?;
        let next = if jumped { targets[position] } else { position + 1 };
        // A backward jump starts an iteration, which may write the loop's temporaries again.
        let written = function.body[next.min(position)..position].iter().flat_map(|instr| instr.writes(function));
        written.filter(|&bag| function[bag].role == Role::Temporary).for_each(|bag| memory.forget(bag));
        position = next;
    }
    Ok(())
}

/// Executes the marker, and returns whether it jumps.
fn decide(control: &Control, memory: &mut Memory) -> Result<bool> {
    match control {
        Control::Define { dims, from } => {
            let contents = memory.get(*from)?;
            contents.check_written(0..dims.len())?;
            let values = contents.bytes().chunks(8).map(|bytes| Scalar::read(Type::I64, bytes).to_int() as i64);
            let values: Vec<(usize, i64)> = dims.iter().copied().zip(values).collect();
            let dims = &memory.function.dims;
            if let Some((_, value)) = values.iter().find(|(n, value)| !(dims[*n].min..=dims[*n].max).contains(value)) {
                return Err(Error::invalid(format!("the size or count {value} is out of range")));
            }
            memory.define(values);
            Ok(false)
        }
        Control::Require(constraint) if !constraint.holds(&memory.dims) => Err(Error::invalid(&constraint.message)),
        Control::Require(_) | Control::Loop => Ok(false),
        Control::If(index) => Ok(memory.bind(index)?.is(0)),
        Control::Break(index) => Ok(!memory.bind(index)?.is(0)),
        Control::Else | Control::End => Ok(true),
    }
}
