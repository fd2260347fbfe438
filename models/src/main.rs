//! Lists the public test files, fetches one and prints its path, or measures them for the performance page.

use std::process::ExitCode;

use modelc_models::{MANIFEST, fetch, write_performance};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["list"] => MANIFEST.iter().for_each(|entry| println!("{}\t{}", entry.name, entry.licence)),
        ["fetch", name] => match fetch(name) {
            Ok(path) => println!("{}", path.display()),
            Err(error) => {
                eprintln!("error: {error}");
                return ExitCode::FAILURE;
            }
        },
        ["bench", modelc, page, ref names @ ..] => {
            if let Err(error) = write_performance(modelc.as_ref(), page.as_ref(), names) {
                eprintln!("error: {error}");
                return ExitCode::FAILURE;
            }
        }
        _ => {
            eprintln!("usage: modelc-models list | fetch NAME | bench MODELC PAGE [NAME...]");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
