//! A slice of what `make fuzz` runs, the saved recipes, and the generator's own tests.

use std::path::{Path, PathBuf};
use std::process::Command;

const JUDGE: &str = env!("CARGO_BIN_EXE_modelc-fuzz");

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).unwrap()
}

fn python() -> Command {
    let mut command = Command::new(root().join("target/venv/bin/python"));
    command.current_dir(root().join("models")).env("JUDGE", JUDGE);
    command
}

fn driver() -> [PathBuf; 2] {
    ["--driver".into(), gpu_emulator::shared_build()]
}

/// Gives standard output.
fn succeeds(command: &mut Command) -> String {
    let output = command.output().expect("`make test` sets up target/venv");
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{out}{error}");
    out
}

#[test]
fn generated_graphs_agree() {
    let recipes = root().join("target/fuzz");
    let out =
        succeeds(python().args(["-m", "generator", JUDGE, "--count", "100", "--recipes"]).arg(recipes).args(driver()));
    assert_eq!(out, "100 of 100 graphs agree\n");
}

#[test]
fn saved_recipes_agree() {
    let files = root().join("models/generator/regressions").read_dir().unwrap();
    let recipes: Vec<PathBuf> = files.map(|file| file.unwrap().path()).collect();
    let out = succeeds(python().args(["-m", "generator", JUDGE, "--replay"]).args(&recipes).args(driver()));
    assert_eq!(out, format!("{0} of {0} graphs agree\n", recipes.len()));
}

#[test]
fn a_planted_fault_is_found_and_shrunk() {
    succeeds(python().args(["-m", "unittest", "generator.test_shrink"]));
}
