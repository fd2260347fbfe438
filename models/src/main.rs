//! Lists the public test files, fetches one and prints its path, or measures them for the performance page.

use std::process::ExitCode;

use modelc_models::{MANIFEST, fetch, measure_list, measure_manifest};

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
            let written = match names {
                ["--list", list] => measure_list(modelc.as_ref(), page.as_ref(), list.as_ref()),
                _ => measure_manifest(modelc.as_ref(), page.as_ref(), names),
            };
            if let Err(error) = written {
                eprintln!("error: {error}");
                return ExitCode::FAILURE;
            }
        }
        _ => {
            eprintln!("usage: modelc-models list | fetch NAME | bench MODELC PAGE [NAME... | --list FILE]");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
