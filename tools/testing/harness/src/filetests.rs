//! Tests that are text files: a function of coco, and then sections that show what the compiler makes of it.
//!
//! A section starts with a line `=== VIEW TARGET`, on which a data layout or `-X` arguments may follow.
//! `UPDATE_EXPECT=1` fills the sections in.
//!
//! | View | What it shows |
//! |---|---|
//! | `plan` | The function after the passes, and each kernel's name and tasks |
//! | `kernels` | Only those |
//! | `program` | The entry's places, steps and script |
//! | `mim` | The kernels' statements |

use std::fmt::Write;
use std::path::{Path, PathBuf};

use coco::{Function, Module};
use mim::World;
use modelc_compiler::{Options, stages};
use rayon::prelude::*;

const MARK: &str = "\n=== ";

pub struct File {
    pub path: PathBuf,
    source: String,
    /// The first line of each section.
    pub headings: Vec<String>,
}

/// The files of a folder, of which there is at least one.
pub fn read(folder: impl AsRef<Path>) -> Vec<File> {
    let file = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.unwrap().path().canonicalize().unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        let mut parts = text.split(MARK);
        let source = parts.next().unwrap().to_owned();
        let headings: Vec<String> = parts.map(|section| section.lines().next().unwrap().into()).collect();
        assert!(!headings.is_empty(), "{} has no section", path.display());
        File { path, source, headings }
    };
    let files: Vec<File> = std::fs::read_dir(folder).unwrap().map(file).collect();
    assert!(!files.is_empty());
    files
}

/// Fails unless every section of every file holds what the compiler gives.
pub fn check(folder: impl AsRef<Path>) {
    read(folder).par_iter().for_each(|file| {
        let sections = file.headings.iter().map(|heading| format!("{MARK}{heading}\n{}", file.view(heading)));
        expect_test::expect_file![&file.path].assert_eq(&sections.fold(file.source.clone(), |text, it| text + &it));
    });
}

impl File {
    /// The function after the passes and its kernels, for a heading's target and what follows it.
    pub fn compile(&self, heading: &str) -> (Function, World) {
        let (words, layout) = heading.split_at(heading.find("dl_spec").unwrap_or(heading.len()));
        let mut words = words.split_whitespace().skip(1).filter(|word| *word != "-X");
        let options = Options::default().verify(true).target(words.next().expect("a heading names a target"));
        let options = words.fold(options, Options::plugin_argument);
        let options = if layout.is_empty() { options } else { options.data_layout(layout) };
        let compile = || -> coco::Result<_> {
            let mut module = Module { spec: stages::specs(&options)?.remove(0), functions: vec![self.source.parse()?] };
            stages::optimise(&mut module, &options)?;
            Ok((module.functions[0].clone(), stages::emit(module, &options)?))
        };
        compile().unwrap_or_else(|error| panic!("{}, {heading}: {error}", self.path.display()))
    }

    fn view(&self, heading: &str) -> String {
        let (function, world) = self.compile(heading);
        let entry = &world.program.entries[0];
        let kernels = entry.steps.iter().fold(String::new(), |mut text, step| {
            _ = writeln!(text, "kernel {} tasks {}", world.kernels[step.kernel.0 as usize].name, step.tasks);
            text
        });
        match heading.split(' ').next() {
            Some("plan") => function.to_string() + &kernels,
            Some("kernels") => kernels,
            Some("program") => entry.to_string(),
            Some("mim") => world.kernels.iter().map(ToString::to_string).collect(),
            _ => panic!("{} has an unknown view: {heading}", self.path.display()),
        }
    }
}
