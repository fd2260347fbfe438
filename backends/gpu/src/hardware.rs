//! What the schedules may use of a GPU: the spec and the settings together.

use std::fmt::Display;

use coco::Type;
use coco::spec::Spec;

use crate::cost::{RATES, Shape, TileUsage};
use crate::tiled::Leaf;
use crate::{Settings, products};

/// The registers that a tile may need by our estimate. The rest of a thread's 255 are a margin for `ptxas`.
const MOST_REGISTERS: i64 = 184;

/// What every GPU from `sm_80` on gives a block.
const AMPERE_SHARED_BYTES: i64 = 99 << 10;

/// NVPTX's numbers for the global and the shared address space.
const SPACES: [u32; 2] = [1, 3];

#[derive(Clone, Copy)]
pub struct Hardware {
    pub multiprocessors: i64,
    /// For one block.
    pub shared_bytes: i64,
    /// Whether it has `cp.async`, for [`mim::Stmt::Copy`].
    pub async_copies: bool,
    pub tensor_cores: bool,
    /// Whether tensor cores may round `f32` factors to `tf32`.
    relaxed: bool,
    has_tf32: bool,
    pub choice: usize,
    describe: bool,
}

impl Hardware {
    pub fn new(spec: &Spec, Settings { tensor_cores, relaxed, choice, describe, .. }: Settings) -> Self {
        let is_ampere = spec.capability() >= Some(80);
        Hardware {
            multiprocessors: spec.multiprocessors().into(),
            shared_bytes: spec.shared_bytes().into(),
            async_copies: is_ampere && [spec.global_memory_space(), spec.shared_memory_space()] == SPACES,
            tensor_cores,
            relaxed,
            has_tf32: is_ampere,
            choice,
            describe,
        }
    }

    /// With the instructions of the GPU that the estimate is fitted on. A plan that all of a library's variants share is
    /// judged so.
    pub fn as_measured(self) -> Self {
        Hardware {
            async_copies: true,
            has_tf32: true,
            shared_bytes: self.shared_bytes.max(AMPERE_SHARED_BYTES),
            ..self
        }
    }

    /// The multiply instructions that take factors of these types.
    pub fn leaves(&self, types: [Type; 2]) -> impl Iterator<Item = Leaf> {
        let tensor =
            self.tensor_cores && types[0] != Type::I32 && (types[0] != Type::F32 || self.relaxed && self.has_tf32);
        let scalar = products::multiplies_words(types);
        [tensor.then_some(Leaf::Tensor), scalar.then_some(Leaf::Scalar)].into_iter().flatten()
    }

    /// The tiles that fit shared memory, fastest first. For a block size at which all need too many registers, those
    /// with the least excess are kept, and rank last.
    pub fn rank<T>(&self, shape: &Shape, tiles: impl Iterator<Item = (T, TileUsage)>) -> Vec<T> {
        let estimate = |(tile, usage): (T, TileUsage)| {
            let excess = (usage.registers(shape) - MOST_REGISTERS).max(0);
            (usage.threads, excess, RATES.cycles(shape, &usage, self.multiprocessors), tile)
        };
        let mut tiles: Vec<_> =
            tiles.filter(|(_, usage)| usage.shared_bytes <= self.shared_bytes).map(estimate).collect();
        let mut least = std::collections::BTreeMap::new();
        for &(threads, excess, ..) in &tiles {
            least.entry(threads).and_modify(|least| *least = excess.min(*least)).or_insert(excess);
        }
        tiles.retain(|(threads, excess, ..)| *excess == least[threads]);
        tiles.sort_by(|a, b| a.1.cmp(&b.1).then(a.2.total_cmp(&b.2)));
        tiles.into_iter().map(|(.., tile)| tile).collect()
    }

    /// Part of a kernel's name.
    pub fn name(&self, tile: &impl Display, shape: &Shape) -> String {
        if self.describe { format!("{tile}_of_{shape}") } else { tile.to_string() }
    }
}
