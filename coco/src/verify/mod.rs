//! The verifier. Each of its errors is a bug in modelc: it reports only what it has a counterexample for.
//!
//! It checks the structure in full. Bounds and writes are checked at sample points, which keeps it cheap enough to run
//! after every pass; the evaluator checks them at every point of one run.

mod accesses;
mod points;
mod structure;
#[cfg(test)]
mod tests;

use crate::{Function, Instr, Module, Result};

/// Returns a `Bug` with the message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::bug(format!($($message)+)));
        }
    };
}
use ensure;

impl Module {
    pub fn verify(&self) -> Result<()> {
        for (n, function) in self.functions.iter().enumerate() {
            let name = &function.name;
            ensure!(self.functions[..n].iter().all(|other| other.name != *name), "two functions are named {name:?}");
            function.verify().map_err(|error| error.within(format_args!("function {name:?}")))?;
        }
        Ok(())
    }
}

impl Function {
    pub fn verify(&self) -> Result<()> {
        structure::check(self)?;
        points::sample_dims(self).iter().try_for_each(|dims| accesses::check(self, dims))
    }
}

/// Checks each instruction in turn, and names the one that fails.
fn each_instr<'a>(function: &'a Function, mut check: impl FnMut(usize, &'a Instr) -> Result<()>) -> Result<()> {
    function.body.iter().enumerate().try_for_each(|(n, instr)| {
        check(n, instr).map_err(|error| match &instr.nodes[..] {
            [] => error.within(format_args!("instruction {n}")),
            nodes => error.within(format_args!("instruction {n} ({})", nodes.join(", "))),
        })
    })
}
