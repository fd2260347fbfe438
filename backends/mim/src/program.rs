//! The host program: for each entry, its ports and the table of kernel calls that the support code walks.

use std::ops::{Range, RangeInclusive};

use bytes::Bytes;
use coco::Type;
use coco::spec::Device;

/// A kernel's position in its World.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KernelId(pub u32);

/// A number that is known at compile time, or else is found in the entry's table of sizes.
///
/// The table is an array of `i64`. Its first slots hold the entry's open dimensions, read from the inputs' shapes,
/// the next those that [`Action::Define`] sets, and [`Entry::shape_kernels`] fill the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Fixed(i64),
    Slot(u32),
}

impl Size {
    pub fn fixed(self) -> Option<i64> {
        if let Size::Fixed(number) = self { Some(number) } else { None }
    }
}

/// A stretch of memory. All but the ports start on a multiple of 64 bytes.
///
/// With a GPU each region exists twice, and a kernel sees that of its own device. Ports and state are at home on the
/// GPU, where ports start on a multiple of 16 bytes. [`Action::Define`] reads the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    /// The ports of the entry's carries are numbered after the caller's.
    Input(u32),
    Output(u32),
    /// The session's temporaries.
    Arena,
    Weights,
    /// What the session keeps between runs.
    State,
    /// Temporaries that are private to the thread that runs the task.
    Scratch,
    /// A temporary whose size depends on data, which an [`Action::Reserve`] allocates.
    Block(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub region: Region,
    /// In bytes.
    pub offset: Size,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    pub ty: Type,
    /// An input's open extents are always among the first [`Entry::dims`] slots. A slot that appears twice
    /// requires the two extents to agree.
    pub shape: Vec<Size>,
    /// The scale and zero point of a quantised port.
    pub quantisation: Option<(f32, i32)>,
    /// The most that the dimensions' bounds allow, unless that is more than a plan reserves.
    pub most_bytes: Option<i64>,
}

/// See [`coco::Carry`]. Entries share the tensors whose inputs have one name.
#[derive(Clone, Debug, PartialEq)]
pub struct Carry {
    pub input: Port,
    pub output: Port,
    pub growth: Option<Growth>,
}

/// See [`coco::Growth`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub axis: usize,
    /// A slot among the open dimensions.
    pub length: u32,
    pub next: Size,
}

/// An output that may have the buffer of an input of the same shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InPlace {
    pub input: u32,
    pub output: u32,
}

/// An open dimension, with the least and greatest extent that a run accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenDim {
    pub name: Option<String>,
    pub min: i64,
    pub max: i64,
}

/// A run is refused with `message` unless the slot holds a value other than zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub slot: u32,
    pub message: String,
}

/// One kernel call. Its tasks may run in any order on any worker, and all finish before the next step starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub kernel: KernelId,
    /// What the kernel's buffers point at.
    pub buffers: Vec<Place>,
    /// May be zero. Work too small to share is one task.
    pub tasks: Size,
    /// Whether it only copies an input to an output, and is skipped where the two have one buffer.
    pub is_optional: bool,
    /// An estimate of the cycles that one core needs for all the tasks.
    pub cycles: u64,
    /// The source nodes, for dumps and messages.
    pub label: String,
    /// For profiles.
    pub cost: coco::CostAnalysis,
}

/// One item of an entry's script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Runs these steps.
    Run(Range<u32>),
    /// Sets dimensions from data: loads an `i64` into each slot, fails the run if one is out of its range, and runs
    /// this range of [`Entry::shape_kernels`] again.
    Define {
        from: Place,
        slots: Vec<(u32, RangeInclusive<i64>)>,
        shape_kernels: Range<usize>,
        label: String,
    },
    Require(Check),
    /// Continues at this position of the script if `unless` is zero.
    Jump {
        to: u32,
        unless: Size,
    },
    /// Makes room in a block, which may lose its contents, or takes the storage of an output whose shape is now known.
    Reserve {
        region: Region,
        bytes: Size,
    },
    /// Copies a place to this device's memory from the other's.
    Transfer {
        to: Device,
        place: Place,
        bytes: Size,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub carries: Vec<Carry>,
    pub in_place: Vec<InPlace>,
    pub dims: Vec<OpenDim>,
    /// The length of the table of sizes.
    pub slots: u32,
    /// The kernels that compute sizes from the dimensions. Each has one task, and the table of sizes as its only
    /// buffer. All run whenever the open dimensions change.
    pub shape_kernels: Vec<KernelId>,
    pub checks: Vec<Check>,
    pub arena_bytes: Size,
    /// For each worker.
    pub scratch_bytes: Size,
    pub steps: Vec<Step>,
    /// The control flow around the steps. If it is empty, they run once and in order.
    pub script: Vec<Action>,
}

impl Entry {
    /// The caller's inputs, and then the carried ones.
    pub fn all_inputs(&self) -> impl Iterator<Item = &Port> {
        self.inputs.iter().chain(self.carries.iter().map(|carry| &carry.input))
    }

    pub fn all_outputs(&self) -> impl Iterator<Item = &Port> {
        self.outputs.iter().chain(self.carries.iter().map(|carry| &carry.output))
    }

    /// Whether it allocates a [`Region::Block`], whose size no plan foresees.
    pub fn reserves_blocks(&self) -> bool {
        self.script.iter().any(|action| matches!(action, Action::Reserve { region: Region::Block(_), .. }))
    }
}

/// The initial contents of a region, as byte strings at rising offsets. The gaps hold zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    pub parts: Vec<(u64, Bytes)>,
    pub bytes: u64,
}

/// Every kernel of a CPU has the C signature
/// `int32_t kernel(void *const *buffers, const int64_t *sizes, int64_t first_task, int64_t end_task,
/// int64_t run_start)`,
/// and returns a value other than zero if it had to clamp a loaded index.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub entries: Vec<Entry>,
    pub weights: Image,
    /// The first value of [`Region::State`].
    pub state: Image,
    /// The offset in the state of the session's seed, a `U64`, if a step reads it.
    pub seed: Option<u64>,
}

impl Program {
    /// The names of the carried inputs, each once.
    pub fn carried(&self) -> Vec<&String> {
        let names = self.entries.iter().flat_map(|entry| &entry.carries).map(|carry| &carry.input.name);
        Vec::from_iter(names.collect::<std::collections::BTreeSet<_>>())
    }
}
