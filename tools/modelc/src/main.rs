//! The command line. Results go to standard output; progress, dumps and errors go to standard error.

mod arguments;
mod bench;
mod compile;
mod diff;
mod failure;
mod generate;
mod help;
mod inspect;
mod memory;
mod operators;
mod print;
mod progress;
mod run;
mod supervisor;
mod table;
mod targets;

use std::process::ExitCode;

use clap::Parser;
use coco::Result;

use crate::arguments::{CommandLine, Verb};

fn main() -> ExitCode {
    let line = CommandLine::parse();
    // SAFETY: no thread has been started.
    unsafe { supervisor::supervise(|| failure::exit_status(|| perform(&line))) }.unwrap_or_else(failure::report)
}

fn perform(line: &CommandLine) -> Result<ExitCode> {
    match &line.verb {
        None => compile::main(&line.compile)?,
        Some(Verb::Compile(arguments)) => compile::main(arguments)?,
        Some(Verb::Run(arguments)) => run::main(arguments)?,
        Some(Verb::Diff(arguments)) => return diff::main(arguments).map(|agrees| u8::from(!agrees).into()),
        Some(Verb::Generate(arguments)) => generate::main(arguments)?,
        Some(Verb::Inspect(arguments)) => inspect::main(arguments)?,
        Some(Verb::Bench(arguments)) => bench::main(arguments)?,
        Some(Verb::Ops(arguments)) => operators::main(arguments)?,
        Some(Verb::Targets(arguments)) => targets::main(arguments)?,
        Some(Verb::Completions { shell }) => help::completions(*shell)?,
        Some(Verb::Manual { folder }) => help::manual(folder)?,
    }
    Ok(ExitCode::SUCCESS)
}
