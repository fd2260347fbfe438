//! Lists the public test files, fetches one and prints its path, or measures them for the performance page.

use std::io::{self, Write};
use std::process::ExitCode;

use modelc_models::{MANIFEST, fetch, measure_list, measure_manifest};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["list"] => MANIFEST.iter().try_for_each(|entry| writeln!(io::stdout(), "{}\t{}", entry.name, entry.licence)),
        ["fetch", name] => fetch(name).map(|path| println!("{}", path.display())),
        ["bench", modelc, page, "--list", list] => measure_list(modelc.as_ref(), page.as_ref(), list.as_ref()),
        ["bench", modelc, page, ref names @ ..] => measure_manifest(modelc.as_ref(), page.as_ref(), names),
        _ => {
            eprintln!("usage: modelc-models list | fetch NAME | bench MODELC PAGE [NAME... | --list FILE]");
            return ExitCode::from(2);
        }
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
