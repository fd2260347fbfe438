//! Lets short-lived registers share rows. LLVM names a new register for almost every result, and a row for each would
//! push a warp out of the processor's cache.
//!
//! A row is short-lived when all its uses are in one basic block and the first is an unguarded write. Lanes keep
//! their own columns, so the sharing holds however they diverge.

use crate::program::{Action, Operation, Program};
use crate::registers::{SINK, ZERO};

#[derive(Clone, Copy)]
struct Life {
    block: usize,
    last: usize,
    short: bool,
}

/// Visits the rows that an operation reads, then those that it writes.
fn visit(operation: &mut Operation, mut each: impl FnMut(&mut u32, bool)) {
    if let Some((row, _)) = &mut operation.guard {
        each(row, false);
    }
    let operands = &mut operation.operands;
    for (registers, writes) in [(&mut operands.sources[..], false), (&mut operands.results[..], true)] {
        let rows = registers.iter_mut().flat_map(|register| [&mut register.low, &mut register.high]);
        rows.filter(|row| !matches!(**row, ZERO | SINK)).for_each(|row| each(row, writes));
    }
}

fn lives(program: &mut Program) -> Vec<Option<Life>> {
    // A branch out of a run of code does no harm; only a way into it starts a block.
    let mut is_target = vec![false; program.operations.len()];
    for operation in &program.operations {
        match &operation.action {
            Action::Branch(target) => is_target[*target] = true,
            Action::BranchTable(targets) => targets.iter().for_each(|&target| is_target[target] = true),
            _ => {}
        }
    }
    let mut lives = vec![None; program.rows];
    let mut block = 0;
    for (at, operation) in program.operations.iter_mut().enumerate() {
        block += usize::from(is_target[at]);
        let unguarded = operation.guard.is_none();
        visit(operation, |row, writes| {
            let life = lives[*row as usize].get_or_insert(Life { block, last: at, short: writes && unguarded });
            life.short &= life.block == block;
            life.last = at;
        });
    }
    lives
}

pub fn reuse_rows(program: &mut Program) {
    let lives = lives(program);
    let mut renamed = vec![None; program.rows];
    renamed[ZERO as usize] = Some(ZERO);
    let mut rows = SINK + 1;
    let (mut free, mut ending) = (Vec::new(), Vec::new());
    for (at, operation) in program.operations.iter_mut().enumerate() {
        visit(operation, |row, _| {
            let short = lives[*row as usize].filter(|life| life.short);
            *row = *renamed[*row as usize].get_or_insert_with(|| {
                short.and_then(|_| free.pop()).unwrap_or_else(|| {
                    rows += 1;
                    rows - 1
                })
            });
            if short.is_some_and(|life| life.last == at) && !ending.contains(row) {
                ending.push(*row);
            }
        });
        free.append(&mut ending);
    }
    program.presets.retain_mut(|(row, _)| renamed[*row as usize].map(|new| *row = new).is_some());
    program.rows = rows as usize;
}
