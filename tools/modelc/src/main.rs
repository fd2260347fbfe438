//! The command line. Results go to standard output; progress, dumps and errors go to standard error.

mod arguments;
mod bench;
mod compare;
mod compile;
mod failure;
mod help;
mod inspect;
mod operators;
mod print;
mod progress;
mod run;
mod table;
mod targets;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::{CommandLine, Verb};

fn main() -> ExitCode {
    let line = CommandLine::parse();
    let mut agrees = true;
    let status = failure::exit_status(|| match &line.verb {
        None => compile::main(&line.compile),
        Some(Verb::Run(arguments)) => run::main(arguments),
        Some(Verb::Diff(arguments)) => compare::main(arguments).map(|verdict| agrees = verdict),
        Some(Verb::Inspect(arguments)) => inspect::main(arguments),
        Some(Verb::Bench(arguments)) => bench::main(arguments),
        Some(Verb::Ops(arguments)) => operators::main(arguments),
        Some(Verb::Targets(arguments)) => targets::main(arguments),
        Some(Verb::Completions { shell }) => help::completions(*shell),
        Some(Verb::Manual { folder }) => help::manual(folder),
    });
    if agrees { status } else { ExitCode::FAILURE }
}
