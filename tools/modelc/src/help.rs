//! `modelc completions` and `modelc manual`: the argument definitions, for a shell and for `man`.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use coco::{Error, Result};

use crate::arguments::CommandLine;
use crate::print;

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "modelc", &mut script);
    print::result(script)
}

pub fn manual(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(CommandLine::command(), folder))
        .map_err(|error| Error::machine(format!("cannot write in {}: {error}", folder.display())))
}
