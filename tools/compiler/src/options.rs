//! What to compile for. Each option takes the text of the flag of its name, and is checked when it is used.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use crate::Layout;

/// What a compile produces. All but the libraries and the object are dumps of the preferred variant, whose form may change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Emit {
    /// A shared library and its header. A microcontroller gets a static one.
    #[default]
    Shared,
    /// The tensor representation, after its passes.
    Coco,
    /// The kernels, after their phases.
    Mim,
    /// LLVM's representation.
    Llvm,
    /// Assembly.
    Asm,
    /// The module of PTX that a GPU's library carries.
    Ptx,
    /// A static library and its header. Models of different prefixes link into one program.
    Static,
    /// The one object of a static library for Linux, Android or a microcontroller, and its header.
    Object,
}

impl Emit {
    /// `None` for a dump.
    pub(crate) fn library(self) -> Option<llvm::Kind> {
        match self {
            Emit::Shared => Some(llvm::Kind::Shared),
            Emit::Static => Some(llvm::Kind::Static),
            Emit::Object => Some(llvm::Kind::Object),
            Emit::Coco | Emit::Mim | Emit::Llvm | Emit::Asm | Emit::Ptx => None,
        }
    }
}

/// How freely arithmetic may be rearranged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Numerics {
    /// Sums may be reordered, multiply-adds fused and Winograd's convolution used.
    #[default]
    Standard,
    /// As `Standard`, without Winograd's convolution.
    Exact,
    /// As `Standard`, and products may round their factors where that is faster: to `bf16`, or on a GPU to `tf32`.
    Relaxed,
}

/// What a library should be best at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Optimise {
    /// The weights may grow, where that saves enough time.
    Speed,
    /// The weights never grow, and loops are unrolled little.
    Size,
}

/// What float weights, or whole layers, are narrowed to. It displays as the flags name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// IEEE 754's half.
    F16,
    /// The upper half of an `f32`.
    Bf16,
    /// 8-bit integers, with a scale for each channel.
    Int8,
    /// 4-bit integers, with a scale for each block of 32.
    Int4,
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The settings of a compile. The default is a library for this processor.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub(crate) targets: Vec<String>,
    pub(crate) os: Option<String>,
    pub(crate) file_name: Option<PathBuf>,
    pub(crate) soname: Option<String>,
    pub(crate) data_layouts: Vec<String>,
    pub(crate) shapes: Vec<String>,
    pub(crate) dims: Vec<String>,
    pub(crate) carries: Vec<String>,
    pub(crate) kept: Vec<String>,
    pub(crate) fixes: Vec<OsString>,
    pub(crate) pictures: Vec<String>,
    pub(crate) reading: samples::Reading,
    pub(crate) labels: Option<PathBuf>,
    pub(crate) weights: Option<Precision>,
    pub(crate) quantise: Option<Precision>,
    pub(crate) calibration: Vec<OsString>,
    pub(crate) max_error: Option<f64>,
    pub(crate) max_memory: Option<u64>,
    pub(crate) prefix: Option<String>,
    pub(crate) numerics: Numerics,
    pub(crate) optimise: Option<Optimise>,
    pub(crate) emit: Emit,
    pub(crate) pipeline: Option<String>,
    pub(crate) print_after: Vec<String>,
    pub(crate) arguments: Vec<String>,
    pub(crate) verify: bool,
}

// Options with a NaN are refused.
impl Eq for Options {}

impl Options {
    pub(crate) fn narrows(&self) -> bool {
        self.weights.or(self.quantise).is_some()
    }

    /// Adds a target, by one of the names of [`targets`](crate::targets).
    #[must_use]
    pub fn target(mut self, name: impl Into<String>) -> Self {
        self.targets.push(name.into());
        self
    }

    /// Chooses the system: `linux`, `windows`, `macos`, `ios`, `ios-simulator`, `android`, `web` or `none`.
    #[must_use]
    pub fn os(self, name: impl Into<String>) -> Self {
        Self { os: Some(name.into()), ..self }
    }

    /// Says what the library's file will be called. `.dll`, `.lib` and `.dylib` imply their system, and on every system
    /// but Linux a shared library has this name inside it.
    #[must_use]
    pub fn file_name(self, path: impl Into<PathBuf>) -> Self {
        Self { file_name: Some(path.into()), ..self }
    }

    /// Sets the name by which programs look for a shared library: its soname, install name or DLL name.
    #[must_use]
    pub fn soname(self, name: impl Into<String>) -> Self {
        Self { soname: Some(name.into()), ..self }
    }

    /// Adds `dl_spec<…>` text, which applies inside the target's spec. With no target, a complete spec is the target.
    #[must_use]
    pub fn data_layout(mut self, text: impl Into<String>) -> Self {
        self.data_layouts.push(text.into());
        self
    }

    /// Sets an input's dimensions, as in `image=1,3,224,224`. A `?` or a name leaves one open.
    #[must_use]
    pub fn shape(mut self, setting: impl Into<String>) -> Self {
        self.shapes.push(setting.into());
        self
    }

    /// Fixes or bounds a named dimension, as in `seq=128` or `seq=1..512`.
    #[must_use]
    pub fn dim(mut self, setting: impl Into<String>) -> Self {
        self.dims.push(setting.into());
        self
    }

    /// Has the session feed an output to an input of its next run: `OUT=IN`, or `auto` for the pairs that exporters
    /// name. `all` is `auto`, and also makes a language model's `attention_mask` and `position_ids`.
    #[must_use]
    pub fn carry(mut self, setting: impl Into<String>) -> Self {
        self.carries.push(setting.into());
        self
    }

    /// Makes a tensor an output, in place of the model's own. What the kept tensors do not need is dropped.
    #[must_use]
    pub fn keep(mut self, tensor: impl Into<String>) -> Self {
        self.kept.push(tensor.into());
        self
    }

    /// Turns an input into a constant, as in `rate=16000` or `mask=mask.npy`.
    #[must_use]
    pub fn fix(mut self, setting: impl Into<OsString>) -> Self {
        self.fixes.push(setting.into());
        self
    }

    /// Has an input take 8-bit frames of any size: `rgb`, `bgr`, `rgba`, `bgra` or `grey`, after an optional `NAME=`.
    /// The library prepares them as the model's metadata says, or as the next five options do.
    #[must_use]
    pub fn picture(mut self, setting: impl Into<String>) -> Self {
        self.pictures.push(setting.into());
        self
    }

    /// Sets the model's values for black and white.
    #[must_use]
    pub fn range(mut self, black: f64, white: f64) -> Self {
        self.reading.pictures.range = Some([black, white]);
        self
    }

    /// Sets what is subtracted after [`Options::range`]: one number, or one for each channel.
    #[must_use]
    pub fn mean(mut self, numbers: impl Into<Vec<f64>>) -> Self {
        self.reading.pictures.mean = numbers.into();
        self
    }

    /// Sets what is divided by after [`Options::mean`].
    #[must_use]
    pub fn std(mut self, numbers: impl Into<Vec<f64>>) -> Self {
        self.reading.pictures.std = numbers.into();
        self
    }

    /// Says whether the model's channels are blue, green, red.
    #[must_use]
    pub fn bgr(mut self, bgr: bool) -> Self {
        self.reading.pictures.bgr = Some(bgr);
        self
    }

    /// Says where the model's channels are, if its input's shape does not show it.
    #[must_use]
    pub fn layout(mut self, layout: Layout) -> Self {
        self.reading.pictures.layout = Some(layout);
        self
    }

    /// Sets the rate to which the WAV files of [`Options::calibrate`] are resampled.
    #[must_use]
    pub fn sample_rate(mut self, hertz: u32) -> Self {
        self.reading.sample_rate = Some(hertz);
        self
    }

    /// Names the classes by a file that has one on each line. The header and the library's details then have them.
    #[must_use]
    pub fn labels(mut self, file: impl Into<PathBuf>) -> Self {
        self.labels = Some(file.into());
        self
    }

    /// Stores float weights narrower.
    #[must_use]
    pub fn weights(mut self, precision: Precision) -> Self {
        self.weights = Some(precision);
        self
    }

    /// Computes in [`Precision::Int8`], with ranges from the samples of [`Options::calibrate`].
    #[must_use]
    pub fn quantise(mut self, precision: Precision) -> Self {
        self.quantise = Some(precision);
        self
    }

    /// Adds samples: a folder, an `.npz` file or an array, after an optional `NAME=`. The compile runs the model on them.
    #[must_use]
    pub fn calibrate(mut self, path: impl Into<OsString>) -> Self {
        self.calibration.push(path.into());
        self
    }

    /// Leaves layers as they are until each output's relative L2 error is at most this, on every sample.
    #[must_use]
    pub fn max_error(mut self, bound: f64) -> Self {
        self.max_error = Some(bound);
        self
    }

    /// Asks for the fastest plan whose session needs at most so many bytes. If none does, the error has the least.
    #[must_use]
    pub fn max_memory(self, bytes: u64) -> Self {
        Self { max_memory: Some(bytes), ..self }
    }

    /// Names the library's symbols `PREFIX_run` and so on, in place of `modelc_run`.
    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: Some(prefix.into()), ..self }
    }

    /// Chooses how freely arithmetic may be rearranged.
    #[must_use]
    pub fn numerics(self, numerics: Numerics) -> Self {
        Self { numerics, ..self }
    }

    /// Chooses between speed, which is the default, and size.
    #[must_use]
    pub fn optimise(self, goal: Optimise) -> Self {
        Self { optimise: Some(goal), ..self }
    }

    /// Chooses what to produce.
    #[must_use]
    pub fn emit(self, emit: Emit) -> Self {
        Self { emit, ..self }
    }

    /// Replaces the passes with text in the form that [`pipeline`](crate::pipeline) gives.
    #[must_use]
    pub fn pipeline(self, text: impl Into<String>) -> Self {
        Self { pipeline: Some(text.into()), ..self }
    }

    /// Asks for an [`Event::Dump`](crate::Event::Dump) after each run of a pass, or of `all`.
    #[must_use]
    pub fn print_after(mut self, pass: impl Into<String>) -> Self {
        self.print_after.push(pass.into());
        self
    }

    /// Adds a plugin's argument, `PLUGIN:ARG`, as `-X` does.
    #[must_use]
    pub fn plugin_argument(mut self, argument: impl Into<String>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Checks the representation after every pass.
    #[must_use]
    pub fn verify(self, verify: bool) -> Self {
        Self { verify, ..self }
    }
}
