//! Programmatic dependent launch: a GPU's kernel starts while the one before still runs. Work that needs no earlier
//! result goes first, and then the kernel waits.

use coco::Result;
use mim::{Def, Kernel, Node, Stmt};

use super::Emitter;

/// The loads that move before the wait. Each holds registers until its value is used.
const MOST_EARLY: usize = 16;

fn needs_earlier_kernels(kernel: &Kernel, stmt: &Stmt) -> bool {
    match *stmt {
        Stmt::Load { buffer, .. } | Stmt::Store { buffer, .. } | Stmt::Copy { buffer, .. } => {
            kernel.buffers.get(buffer.0 as usize).is_some_and(|buffer| !buffer.is_constant)
        }
        Stmt::Fault => true,
        _ => stmt.blocks().flatten().any(|inner| needs_earlier_kernels(kernel, inner)),
    }
}

impl Emitter<'_> {
    /// As [`Emitter::block`]. Every thread waits, so once a kernel has ended, all earlier ones have too.
    pub(super) fn overlapping(&mut self, statements: &[Stmt]) -> Result<()> {
        self.scoped(|emitter| {
            let kernel = emitter.kernel;
            let independent = statements.iter().take_while(|stmt| !needs_earlier_kernels(kernel, stmt)).count();
            let (independent, rest) = statements.split_at(independent);
            independent.iter().try_for_each(|stmt| emitter.statement(stmt))?;
            if let [Stmt::If { condition, then, otherwise }] = rest {
                return emitter.branch(*condition, [then, otherwise], Self::overlapping);
            }
            let done = emitter.load_constants(rest)?;
            // In this order only one kernel at a time waits, and takes room from the one that runs.
            emitter.ordered_ptx("griddepcontrol.wait;", &[]);
            emitter.ordered_ptx("griddepcontrol.launch_dependents;", &[]);
            let mut left = rest.iter().enumerate().filter(|(position, _)| !done.contains(position));
            left.try_for_each(|(_, stmt)| emitter.statement(stmt))
        })
    }

    /// Runs the loads of constants that come before the first loop and depend on no other. Gives their positions.
    fn load_constants(&mut self, statements: &[Stmt]) -> Result<Vec<usize>> {
        let (kernel, mut done) = (self.kernel, Vec::new());
        for (position, stmt) in statements.iter().take_while(|stmt| !matches!(stmt, Stmt::For { .. })).enumerate() {
            if let Stmt::Load { buffer, .. } = stmt
                && kernel.buffers.get(buffer.0 as usize).is_some_and(|buffer| buffer.is_constant)
                && done.len() < MOST_EARLY
                && self.can_compute(stmt.values().collect())
            {
                self.statement(stmt)?;
                done.push(position);
            }
        }
        Ok(done)
    }

    /// Whether the statements so far have bound all that these values need.
    fn can_compute(&self, mut pending: Vec<Node>) -> bool {
        let mut seen = std::collections::BTreeSet::new();
        while let Some(node) = pending.pop() {
            match &self.kernel.nodes[node] {
                _ if self.values[node.0 as usize].is_some() || !seen.insert(node) => {}
                Def::Bound(_) => return false,
                def => pending.extend(def.operands()),
            }
        }
        true
    }
}
