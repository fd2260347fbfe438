//! The cost model of tiled kernels: estimates their time from the product's shape and the tile's resource usage.

pub mod calibration;
mod rates;

use std::fmt;

use coco::Type;
use mim::WARP;

use crate::tiled::{EpilogueCost, Leaf, LoadPattern, Panel, ceil};
pub use rates::RATES;
use rates::Rates;

/// The resources of one multiprocessor.
const REGISTERS: i64 = 1 << 16;
const SHARED_BYTES: i64 = 228 << 10;
const SCHEDULERS: f64 = 4.0;

/// The registers that a thread needs beyond [`TileUsage::registers`].
const OTHER_REGISTERS: i64 = 24;

/// All that the estimate knows of a product. Open extents are typical ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub types: [Type; 2],
    pub batch: i64,
    /// M and N.
    pub rows: [i64; 2],
    /// K in elements, or attention's number of keys: its typical value, and its upper bound.
    pub depth: i64,
    pub most_depth: i64,
    pub is_open: bool,
    /// How the two pipelined operands are loaded.
    pub patterns: [LoadPattern; 2],
    pub epilogue: EpilogueCost,
}

impl Shape {
    /// The elements in a word.
    pub fn per_word(&self) -> i64 {
        4 / self.types[0].bytes() as i64
    }

    /// The ring sizes worth trying, for stages of this many elements of K.
    pub fn rings(&self, stage: i64) -> impl Iterator<Item = i64> {
        let most = if self.patterns.iter().any(LoadPattern::is_copied) { 8 } else { 2 };
        let most = ceil(self.most_depth, stage).clamp(1, most);
        [2, 3, 4, 6].into_iter().filter(move |&ring| ring < most).chain([most])
    }
}

/// Part of a kernel's name, from which `calibration` reads it back.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Shape { batch, rows, depth, .. }, EpilogueCost { width, words, operations }) = (self, self.epilogue);
        write!(f, "{}_{batch}x{}x{}x{depth}", self.types[0], rows[0], rows[1])?;
        for LoadPattern { words, loads, is_k_major, is_guarded, is_constant } in self.patterns {
            let marks = [(!is_k_major, 't'), (is_guarded, 'g'), (is_constant, 'c')];
            write!(f, "_{}{words}x{loads}", String::from_iter(marks.iter().filter(|mark| mark.0).map(|mark| mark.1)))?;
        }
        write!(f, "_{width}x{words}x{operations}")
    }
}

/// The instructions that one warp runs on one stage.
#[derive(Clone, Copy, Debug, Default)]
pub struct InstructionMix {
    /// Multiply-adds and dot products, and products on tensor cores.
    pub scalars: i64,
    pub tensors: i64,
    /// Accesses to shared memory, and the cycles that they keep it busy for.
    pub accesses: i64,
    pub wavefronts: i64,
    pub others: i64,
    /// The length of its chain of dependent loads from shared memory.
    pub chain: i64,
}

impl InstructionMix {
    /// The instructions of [`crate::tiled::Accumulators::add`].
    pub fn of(leaf: Leaf, ty: Type, warp_tile: [i64; 2], words: i64) -> InstructionMix {
        let ([down, across], chain) = (leaf.instructions(warp_tile), words / leaf.words());
        if leaf == Leaf::Scalar {
            let accesses = (down + across) * chain;
            return InstructionMix {
                scalars: down * across * words,
                accesses,
                wavefronts: 2 * accesses,
                chain,
                ..InstructionMix::default()
            };
        }
        let (accesses, wavefronts) = ((down + ceil(across, 2)) * chain, (4 * down + 2 * across) * chain);
        let others = if ty == Type::F32 { wavefronts } else { 0 };
        InstructionMix { scalars: 0, tensors: down * across * chain, accesses, wavefronts, others, chain }
    }
}

impl std::ops::Add for InstructionMix {
    type Output = InstructionMix;

    fn add(self, other: InstructionMix) -> InstructionMix {
        InstructionMix {
            scalars: self.scalars + other.scalars,
            tensors: self.tensors + other.tensors,
            accesses: self.accesses + other.accesses,
            wavefronts: self.wavefronts + other.wavefronts,
            others: self.others + other.others,
            chain: self.chain + other.chain,
        }
    }
}

/// The resources and the work that a tile configuration takes.
pub struct TileUsage {
    pub blocks: f64,
    pub threads: i64,
    pub shared_bytes: i64,
    /// A thread's registers for accumulators and their operands.
    pub registers: i64,
    pub stages: i64,
    pub ring: i64,
    /// A stage's panels, and the fraction of each that is not padding.
    pub panels: [Panel; 2],
    pub filled: [f64; 2],
    pub step: InstructionMix,
    /// The tile's M and N, and how many warps split K.
    pub results: [i64; 2],
    pub split: i64,
}

impl TileUsage {
    /// All of a thread's registers, with those for loading and prefetching.
    pub fn registers(&self, shape: &Shape) -> i64 {
        // Open extents make indices take 64 bits.
        let index = if shape.is_open { 3 } else { 1 };
        let staged =
            |(pattern, panel): (&LoadPattern, Panel)| pattern.chunks(panel, self.threads) * pattern.registers(index);
        let prefetched =
            shape.epilogue.ahead(shape.epilogue.iterations(self.results, self.threads)) * shape.epilogue.words;
        self.registers + prefetched + shape.patterns.iter().zip(self.panels).map(staged).sum::<i64>()
    }
}

impl Rates {
    /// The kernel's time, counted from the end of the previous kernel.
    pub fn cycles(&self, shape: &Shape, usage: &TileUsage, multiprocessors: i64) -> f64 {
        let TileUsage { threads, stages, ring, panels, step, .. } = *usage;
        let registers = threads * (usage.registers(shape) + OTHER_REGISTERS);
        let resident = (REGISTERS / registers).min(SHARED_BYTES / (usage.shared_bytes + 1024)).max(1) as f64;
        let (warps, blocks) = ((threads / WARP) as f64, (usage.blocks / multiprocessors as f64).ceil().max(1.0));
        // A soft maximum, since work on different units overlaps only in part.
        let longest = |times: &[f64]| times.iter().map(|time| time * time * time).sum::<f64>().cbrt();

        let (mut staging, mut bytes, mut stored) = (0.0, [0.0; 2], 0.0);
        for (side, pattern) in shape.patterns.iter().enumerate() {
            let guard = if pattern.is_guarded { self.guard } else { 0.0 };
            let chunk = match pattern.loads as f64 {
                0.0 => self.copy + guard,
                loads => self.store + loads * (self.load + guard),
            };
            staging += pattern.chunks(panels[side], threads) as f64 * chunk;
            let (whole, row) = (4.0 * (panels[side].rows * panels[side].words) as f64, 4.0 * panels[side].words as f64);
            // Memory is read in whole cache lines, of which a short row uses little.
            let waste = 1.0 + self.short_row / row + if pattern.words < 4 { self.narrow } else { 0.0 };
            bytes[side] = whole * usage.filled[side] * waste * if pattern.is_guarded { self.window } else { 1.0 };
            stored += whole;
        }
        let issued = step.scalars as f64 * self.scalar
            + step.accesses as f64 * self.access
            + (step.tensors + step.others) as f64 * self.other
            + staging
            + self.stage;
        let ahead = if shape.patterns.iter().all(LoadPattern::is_copied) { (ring - 1).max(1) } else { 2 };
        let waiting = if stages > ring { self.refill / ahead as f64 } else { 0.0 };
        let lone_warp = self.barrier + self.lone_warp * issued + self.chain * step.chain as f64;
        let (iterations, EpilogueCost { width, operations, .. }) =
            (shape.epilogue.iterations(usage.results, threads), shape.epilogue);
        let finishing = iterations as f64
            * (self.epilogue_iteration
                + self.operation * (width * operations) as f64
                + self.share * (width * usage.split) as f64);
        let crowding = (usage.blocks / blocks / multiprocessors as f64).min(1.0) * self.crowded_byte;
        let wave = |blocks: f64| {
            let sharing = (blocks * warps / SCHEDULERS).ceil();
            let fetching = blocks * (bytes[0] + bytes[1]) * (self.byte + crowding);
            let stage = longest(&[
                sharing * issued,
                sharing * step.tensors as f64 * self.tensor,
                blocks * (warps * step.wavefronts as f64 * self.wavefront + stored * self.stored_byte),
                fetching,
                lone_warp,
                waiting,
            ]);
            let filling = fetching * self.filling * stages.min(ring) as f64;
            self.wave
                + filling
                + stages as f64 * stage
                + longest(&[sharing * finishing, self.lone_warp_epilogue * finishing])
        };
        let (full, rest) = ((blocks / resident).floor(), blocks % resident);
        let waves = full * wave(resident) + if rest > 0.0 { wave(rest) } else { 0.0 };
        let weights = (0..2).filter(|&side| shape.patterns[side].is_constant).map(|side| shape.rows[side]).sum::<i64>();
        let late = weights as f64 * (4 * panels[0].words * (stages - ring).max(0)) as f64;
        // The next kernel can start early only if this one leaves resources free.
        let room = (blocks / resident).min(1.0) * self.full;
        let code = self.code * (staging + step.scalars.min(512) as f64 + (step.tensors + step.accesses) as f64);
        self.launch + room + code + self.block * blocks + longest(&[waves, late * self.weight_byte])
    }
}
