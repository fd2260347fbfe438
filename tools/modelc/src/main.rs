//! The command line. Results go to standard output; progress, dumps and errors go to standard error.

mod arguments;
mod compile;
mod failure;
mod print;
mod progress;
mod run;
mod targets;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::{CommandLine, Verb};

fn main() -> ExitCode {
    let line = CommandLine::parse();
    failure::exit_status(|| match &line.verb {
        None => compile::main(&line.compile),
        Some(Verb::Run(arguments)) => run::main(arguments),
        Some(Verb::Targets(arguments)) => targets::main(arguments),
    })
}
