//! What the passes ask of a backend, and the record of its answer.

use crate::spec::Spec;
use crate::{BagId, Eval, Function, Index, Instr, Ranges, Type, Uses, Work};

/// The most tensors that one GPU kernel reads: about half of its parameters. The rest are for what it writes and for
/// open dimensions.
pub const MOST_READS: usize = 256;

/// Of each run of 8 steps, those whose products share a sum of 16 bits where [`Backend::has_short_sums`].
pub const SHORT_SUMS: [[usize; 4]; 2] = [[0, 1, 4, 5], [2, 3, 6, 7]];
/// The most that the weights of one sign may add up to in such a sum, whatever unsigned bytes they multiply.
pub const SHORT_SUM_LIMIT: i32 = i16::MAX as i32 / 255;

/// How an Eval runs. It never changes what the Eval computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    /// The output axis that vectors of results lie along.
    pub vector: usize,
    /// How many elements of that axis one tile computes.
    pub width: i64,
    /// The output axis, if any, of which a tile computes several steps, and how many.
    pub rows: Option<(usize, i64)>,
    /// Whether operands are loaded in vectors along the last reduction axis, and their lanes combined at the end.
    pub dot: bool,
    /// How many steps of the last reduction axis one instruction takes. Past 1, the constant factor is packed with so
    /// many steps together, and with zeros after the last.
    pub steps: i64,
    /// How many such words of steps a matrix unit takes at once. It is 1 where vector registers hold the sums.
    pub words: i64,
}

impl Schedule {
    /// Tiles of one row, which take the reduction step by step.
    pub fn along(vector: usize, width: i64) -> Schedule {
        Schedule { vector, width, rows: None, dot: false, steps: 1, words: 1 }
    }

    /// The same tiles for constants that are not packed in words.
    pub fn in_single_steps(self) -> Schedule {
        Schedule { steps: 1, words: 1, ..self }
    }

    /// The axis of the rows, if any, and how many a tile has.
    pub fn row_tile(&self) -> (Option<usize>, i64) {
        self.rows.map_or((None, 1), |(axis, count)| (Some(axis), count))
    }

    /// How many steps of the vector axis a packed constant keeps together at each step of the reduction.
    ///
    /// That is the tile's width, unless the spec sets one for sums of products so that variants can share weights.
    pub fn panel(&self, eval: &Eval, spec: &Spec) -> i64 {
        let fills = |panel: &i64| eval.extents[self.vector].fixed().is_some_and(|length| length >= *panel);
        let common = spec.panel_elements().filter(|panel| eval.factors().is_some() && fills(panel));
        if self.dot { 1 } else { common.unwrap_or(self.width) }
    }
}

/// A bag's axis that a candidate needs to have unit stride.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub bag: BagId,
    pub axis: usize,
    /// The cycles that are lost without it.
    pub penalty: f64,
}

/// One way to run an Eval.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    /// An estimate for when every want is met.
    pub cycles: f64,
    pub wants: Vec<Want>,
}

/// The kinds of loop nest that a pass may ask for.
#[derive(Clone, Copy)]
pub enum Nesting {
    /// A product, a softmax of its rows and a product of the result, with a running softmax. Layouts are not yet chosen.
    Attention,
    /// At most so many Evals in a row, which run band by band with their intermediates in locals.
    Chains { longest: usize },
    /// A scheduled reduction in blocks for the caches or the threads, and in versions for its open dimensions.
    Reductions,
}

/// Work that computes what some instructions do. It takes the place of the last.
pub struct Nest {
    /// Their positions, in order.
    pub replaces: Vec<usize>,
    pub works: Vec<Work>,
}

/// The shape of a dense convolution of stride 1. Each pair is down and across.
pub struct Window {
    pub images: Index,
    pub space: [Index; 2],
    pub taps: [i64; 2],
    /// The inputs and outputs.
    pub channels: [i64; 2],
    /// The type of the transformed data and weights.
    pub factor: Type,
}

pub struct Winograd {
    /// The points along each side of a tile that has more than one tap.
    pub points: i64,
    /// The tiles down and across that one task takes through every stage. Otherwise each stage takes the whole image.
    pub boxes: Option<[i64; 2]>,
    /// The cycles that it saves.
    pub saving: f64,
}

/// In every method `outer` has the ranges of the dimensions and tile coordinates.
pub trait Backend: Send + Sync {
    /// The ways to run the Eval, whatever the present layouts are.
    fn candidates(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Vec<Candidate>;

    /// The type in which contractions of 8-bit integers multiply their varying factor fastest.
    fn integer_factor(&self, spec: &Spec) -> Type;

    /// Whether `U8` times `I8` is faster still, but only in [`SHORT_SUMS`]. A schedule of 4 such steps then holds only for
    /// weights within [`SHORT_SUM_LIMIT`].
    fn has_short_sums(&self, _: &Spec) -> bool {
        false
    }

    /// The loop nests of this kind that pay, for which it adds bags to the function. No two replace one instruction.
    fn nests(&self, _function: &mut Function, _uses: &Uses, _kind: Nesting, _spec: &Spec) -> Vec<Nest> {
        Vec::new()
    }

    /// How Winograd's method would best compute the convolution, which this Eval computes directly. It is `None` where
    /// that does not pay, unless `points` asks for so many whatever they cost.
    fn winograd(&self, _: &Function, _: &Eval, _: &Window, _points: Option<i64>, _: &Spec) -> Option<Winograd> {
        None
    }

    /// Whether some instruction multiplies `bf16` faster than `f32`.
    fn multiplies_bf16(&self, _: &Spec) -> bool {
        false
    }

    /// An estimate for the instruction's Evals in their best schedules, with their constants read from memory.
    fn cycles(&self, _: &Function, _: &Instr, _: &Spec) -> f64 {
        0.0
    }

    /// The Eval with its axes arranged and its schedule chosen, for the present layouts and for packed constants.
    fn schedule(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Eval;
}
