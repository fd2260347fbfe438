//! The verbs and flags. Their comments are the help text.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};
use coco::Result;
use modelc_compiler::{Numerics, Optimise, Options, Precision, stages};
use samples::Reading;

/// Compiles a TFLite or ONNX model into a native library.
#[derive(Parser)]
#[command(name = "modelc", version, arg_required_else_help = true, max_term_width = 120)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, args_override_self = true)]
#[command(subcommand_value_name = "VERB", subcommand_help_heading = "Verbs")]
pub struct CommandLine {
    #[command(subcommand)]
    pub verb: Option<Verb>,
    #[command(flatten)]
    pub compile: Compile,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Compiles a model, as modelc does without a verb
    Compile(Box<Compile>),
    /// Runs a model or a compiled library on pictures, sounds, arrays or seeded values
    Run(Box<Run>),
    /// Streams a language model's text
    Generate(Box<crate::generate::Generate>),
    /// Compares a model's library with a reference, on the same inputs
    Diff(Box<crate::diff::Diff>),
    /// Describes a model or a compiled library, or draws a model's graph
    Inspect(Box<crate::inspect::Inspect>),
    /// Times a model or a compiled library, beside its interpreters or kernel by kernel
    Bench(Box<crate::bench::Bench>),
    /// Lists the operators that are supported, and those that are left out
    Ops(crate::operators::Ops),
    /// Lists the targets, or prints one's data-layout specs
    Targets(Targets),
    /// Prints a shell's completions for modelc
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
    /// Writes the manual pages of modelc and its verbs
    Manual {
        /// Where to write them, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
}

#[derive(Args)]
pub struct Compile {
    /// A TFLite or ONNX file
    #[arg(required_unless_present_any = ["print_pipeline", "list_passes"])]
    pub model: Option<PathBuf>,
    // Without this, clap takes a second word for a misplaced verb.
    #[arg(hide = true)]
    pub surplus: Vec<PathBuf>,
    /// Where to write [default: the model's stem with the system's extension; standard output for a dump]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// What to write [default: static for a .a or .lib name, object for .o, else shared]
    #[arg(long, value_name = "KIND")]
    pub emit: Option<Kind>,
    /// The system: linux, windows, macos, ios, ios-simulator, android, web or none [default: linux, unless OUT ends in .dll, .lib, .dylib or .wasm]
    #[arg(long, value_name = "SYSTEM")]
    pub os: Option<String>,
    /// The name by which programs look for a shared library [default: none on Linux, else OUT's]
    #[arg(long, value_name = "NAME")]
    pub soname: Option<String>,
    /// The classes' names, one a line, for the header and the details [default: those in the model's metadata]
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// Prints the result as JSON
    #[arg(long)]
    pub json: bool,
    /// For the Python package, which captures errors: standard output shows the progress bar, and no summary
    #[arg(long, hide = true)]
    pub progress_on_stdout: bool,
    #[command(flatten)]
    pub build: Build,
    /// Prints the passes that would run, and stops
    #[arg(long, help_heading = "Passes")]
    pub print_pipeline: bool,
    /// Lists every pass, option and -X argument, and stops
    #[arg(long, help_heading = "Passes")]
    pub list_passes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Shared,
    Static,
    Object,
    Coco,
    Mim,
    Llvm,
    Asm,
    Ptx,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    Standard,
    Exact,
    Relaxed,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Goal {
    Speed,
    Size,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Width {
    F16,
    Bf16,
    Int8,
    Int4,
}

impl From<Width> for Precision {
    fn from(width: Width) -> Self {
        [Precision::F16, Precision::Bf16, Precision::Int8, Precision::Int4][width as usize]
    }
}

// The flags of every verb that compiles.
#[derive(Args, Clone, Default, PartialEq)]
pub struct Build {
    /// The architecture, triple, level or processor to compile for; see `modelc targets` [default: native]
    #[arg(long, value_name = "T", help_heading = "Compiling")]
    pub target: Vec<String>,
    /// A dl_spec<…> text, or @FILE, applied inside the target's
    #[arg(long, value_name = "SPEC", help_heading = "Compiling")]
    pub data_layout: Vec<OsString>,
    /// Sets an input's dimensions; ? or a name leaves one open
    #[arg(long, value_name = "[NAME=]1,3,224,224", help_heading = "Compiling")]
    pub shape: Vec<String>,
    /// Fixes or bounds a named dimension
    #[arg(long, value_name = "NAME=N[..M]", help_heading = "Compiling")]
    pub dim: Vec<String>,
    /// Has the session feed that output to that input of its next run. auto pairs caches and state by their names; all
    /// also makes attention_mask and position_ids
    #[arg(long, value_name = "OUT=IN|auto|all", help_heading = "Compiling")]
    pub carry: Vec<String>,
    /// How freely arithmetic may be rearranged [default: standard]
    #[arg(long, value_name = "MODE", help_heading = "Compiling")]
    pub numerics: Option<Mode>,
    /// Whether the weights and the code may grow for speed [default: speed]
    #[arg(long, alias = "optimize", value_name = "GOAL", help_heading = "Compiling")]
    pub optimise: Option<Goal>,
    /// Takes the fastest plan whose session fits in so many bytes [default: the least on a microcontroller]
    #[arg(long, value_name = "BYTES", help_heading = "Compiling")]
    pub max_memory: Option<u64>,
    /// Names the symbols P_run and so on, in place of modelc_run
    #[arg(long, value_name = "P", help_heading = "Compiling")]
    pub prefix: Option<String>,
    /// Makes this tensor an output in place of the model's own, and drops what no kept tensor needs
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, help_heading = "Ports")]
    pub keep: Vec<String>,
    /// Turns an input into a constant
    #[arg(long, value_name = "NAME=NUMBER|FILE.npy", help_heading = "Ports")]
    pub fix: Vec<OsString>,
    /// Has the input take 8-bit frames of any size, which the library resizes and normalises
    #[arg(long, value_name = "[NAME=]rgb|bgr|rgba|bgra|grey", help_heading = "Ports")]
    pub picture: Vec<String>,
    /// Stores float weights narrower
    #[arg(long, value_name = "TYPE", help_heading = "Narrowing")]
    pub weights: Option<Width>,
    /// Computes in 8 bits, with ranges from --calibrate
    #[arg(
        long,
        visible_alias = "quantize",
        value_name = "int8",
        hide_possible_values = true,
        help_heading = "Narrowing"
    )]
    pub quantise: Option<Width>,
    /// Samples of the inputs: a folder, an .npz file or an array
    #[arg(long, value_name = "[NAME=]PATH", help_heading = "Narrowing")]
    pub calibrate: Vec<OsString>,
    /// Leaves layers as they are until each output's relative L2 error is at most E on every sample
    #[arg(long, value_name = "E", value_parser = number, help_heading = "Narrowing")]
    pub max_error: Option<f64>,
    /// Replaces the passes
    #[arg(long, value_name = "TEXT", help_heading = "Passes")]
    pub pipeline: Option<String>,
    /// Dumps the representation after each run of a pass, or of all
    #[arg(long, value_name = "PASS", value_delimiter = ',', help_heading = "Passes")]
    pub print_after: Vec<String>,
    /// Prints the passes' counters and timings
    #[arg(long, help_heading = "Passes")]
    pub stats: bool,
    /// Checks the representation after every pass
    #[arg(long, help_heading = "Passes")]
    pub verify: bool,
    /// Gives a plugin an argument
    #[arg(short = 'X', value_name = "PLUGIN:ARG", help_heading = "Passes")]
    pub plugin_arguments: Vec<String>,
    #[command(flatten)]
    pub media: Media,
}

impl Build {
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default().verify(self.verify).numerics(match self.numerics {
            None | Some(Mode::Standard) => Numerics::Standard,
            Some(Mode::Exact) => Numerics::Exact,
            Some(Mode::Relaxed) => Numerics::Relaxed,
        });
        for flag in &self.data_layout {
            let from_file = layout_file(flag).map(files::read_text).transpose()?;
            options = options.data_layout(from_file.unwrap_or_else(|| flag.to_string_lossy().into()));
        }
        let goal = self.optimise.map(|goal| if goal == Goal::Size { Optimise::Size } else { Optimise::Speed });
        options = goal.into_iter().fold(options, Options::optimise);
        options = self.target.iter().fold(options, Options::target);
        options = self.shape.iter().fold(options, Options::shape);
        options = self.dim.iter().fold(options, Options::dim);
        options = self.carry.iter().fold(options, Options::carry);
        options = self.keep.iter().fold(options, Options::keep);
        options = self.fix.iter().fold(options, Options::fix);
        options = self.picture.iter().fold(options, Options::picture);
        options = self.weights.into_iter().map(Into::into).fold(options, Options::weights);
        options = self.quantise.into_iter().map(Into::into).fold(options, Options::quantise);
        options = self.calibrate.iter().fold(options, Options::calibrate);
        options = self.max_error.into_iter().fold(options, Options::max_error);
        if self.picture.len() + self.calibrate.len() > 0 {
            options = stages::reading(options, self.reading());
        }
        options = self.max_memory.into_iter().fold(options, Options::max_memory);
        options = self.prefix.iter().fold(options, Options::prefix);
        options = self.pipeline.iter().fold(options, Options::pipeline);
        options = self.print_after.iter().fold(options, Options::print_after);
        Ok(self.plugin_arguments.iter().fold(options, Options::plugin_argument))
    }

    pub fn reading(&self) -> Reading {
        let Media { range, mean, std, bgr, rgb, layout, sample_rate, .. } = self.media.clone();
        let layout = layout
            .map(|it| if it == Layout::Nchw { modelc_compiler::Layout::Nchw } else { modelc_compiler::Layout::Nhwc });
        Reading {
            pictures: stages::picture::Style { range, mean, std, bgr: (bgr || rgb).then_some(bgr), layout },
            sample_rate,
        }
    }

    /// The files that these flags read.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let layouts = self.data_layout.iter().filter_map(|flag| layout_file(flag)).map(PathBuf::from);
        Ok(layouts.chain(stages::files(&self.options()?)).collect())
    }

    pub fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or("modelc")
    }
}

fn layout_file(flag: &OsStr) -> Option<&Path> {
    flag.as_bytes().strip_prefix(b"@").map(|name| Path::new(OsStr::from_bytes(name)))
}

#[derive(Args)]
pub struct Targets {
    /// The target whose specs to print
    pub target: Option<String>,
    /// Prints the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Run {
    /// A TFLite or ONNX file, or a library that modelc compiled
    pub model: PathBuf,
    /// The TFLite signature to run [default: the main graph]
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// A .npy or .npz file, raw bytes, a picture, a WAV file, or a folder of such. An input that is not given gets seeded values
    #[arg(short, long, value_name = "[NAME=]FILE")]
    pub input: Vec<OsString>,
    /// Saves an output as .npy, .png, .jpg, .bmp or .webp, or all as .npz. For a folder of inputs it is a folder, or has
    /// a * for each input's name
    #[arg(short, long, value_name = "[NAME=]FILE")]
    pub output: Vec<OsString>,
    /// Saves quantised outputs as the f32 values that they stand for
    #[arg(long, visible_alias = "dequantize")]
    pub dequantise: bool,
    /// Prints the K highest classes [default: 5 where there are labels]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    pub top: Option<u32>,
    /// The classes' names, one a line [default: those in the model's metadata]
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// The seed of the values of inputs that are not given and, unless it is 0, of random operators
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The threads that share the run [default: suits the machine and the model]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1024))]
    pub threads: Option<u32>,
    /// Prints the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub build: Build,
}

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Pictures and sounds")]
pub struct Media {
    /// The values of black and white [default: as the metadata says, else 0,1 or an 8-bit type's whole range]
    #[arg(long, value_name = "LOW,HIGH", value_parser = pair, allow_hyphen_values = true)]
    pub range: Option<[f64; 2]>,
    /// Subtracted after --range: one number, or one for each channel
    #[arg(long, value_name = "M", value_parser = number, value_delimiter = ',', allow_hyphen_values = true)]
    pub mean: Vec<f64>,
    /// Divided by after --mean: one number, or one for each channel
    #[arg(long, visible_alias = "deviation", value_name = "S", value_parser = positive, value_delimiter = ',')]
    pub std: Vec<f64>,
    /// Orders the channels blue, green, red
    #[arg(long, overrides_with = "rgb")]
    pub bgr: bool,
    /// Orders them red, green, blue, whatever the model's metadata says
    #[arg(long)]
    pub rgb: bool,
    /// Where the channels are [default: found from the shape]
    #[arg(long)]
    pub layout: Option<Layout>,
    /// The output values that `run` draws black and white [default: 0,1 if all lie there, else the least and greatest]
    #[arg(long, value_name = "LOW,HIGH", value_parser = pair, allow_hyphen_values = true)]
    pub output_range: Option<[f64; 2]>,
    /// The samples a second that the model takes [default: as the metadata says, else the WAV file's own]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub sample_rate: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Layout {
    Nchw,
    Nhwc,
}

fn number(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("it takes finite numbers")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    number(text).ok().filter(|&number| number > 0.0).ok_or("it takes numbers above zero")
}

fn pair(text: &str) -> Result<[f64; 2], &'static str> {
    let (low, high) = text.split_once(',').ok_or("it takes two numbers, such as -1,1")?;
    Some([number(low)?, number(high)?]).filter(|[low, high]| low != high).ok_or("the two numbers must differ")
}
