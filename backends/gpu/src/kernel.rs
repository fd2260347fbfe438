//! Writes one job as a kernel: picks its schedule, and sizes its blocks and their number.

use coco::spec::{Device, Spec};
use coco::{Error, Eval, Function, Index, Ranges, Result};
use lowering::{Buffers, Builder, Emitted, Facts, Job};
use mim::{Def, Launch, Stmt, ValueType, WARP};

use crate::Settings;
use crate::block::{Block, run_start, unrolled};
use crate::contraction::Contraction;
use crate::ordered::Slices;
use crate::teams::Teams;

/// Blocks of this size fill a multiprocessor evenly, and are few enough to start quickly.
const THREADS: i64 = 128;

/// The threads that hide a multiprocessor's waits for memory.
const THREADS_AT_ONCE: i64 = 1024;

/// How many vectors of a row a Group's thread takes. Their loads overlap, and fewer warps have less to exchange.
const VECTORS_OF_A_THREAD: i64 = 4;
const MOST_GROUP_THREADS: i64 = 256;

/// With pointers and sizes of 8 bytes, more would pass a launch's 4 kB.
const MOST_PARAMETERS: usize = 500;

struct Writer<'a> {
    builder: Builder,
    function: &'a Function,
    outer: &'a Ranges,
    buffers: Buffers,
}

/// What a schedule has written.
struct Grid {
    name: String,
    blocks: Index,
    threads: i64,
    /// Past the locals.
    shared_bytes: i64,
}

pub fn write(function: &Function, job: &Job, spec: &Spec, settings: Settings) -> Result<Emitted> {
    let outer = &job.outer;
    let arranged = |eval: &Eval| match eval.schedule {
        None if !job.ordered && eval.is_boxed() => lowering::arrange(function, eval, outer),
        _ => eval.clone(),
    };
    let evals: Vec<Eval> = job.evals.iter().map(arranged).collect();
    let mut builder = Builder::new(outer.clone(), Device::Cuda);
    let buffers = Buffers::declare(&mut builder, function, &evals);
    let limit = i64::from(spec.shared_bytes());
    let no_room = || Error::unsupported(format!("a Group does not fit in {limit} bytes of shared memory"));
    if buffers.shared_bytes > limit {
        return Err(no_room());
    }
    let mut writer = Writer { builder, function, outer, buffers };
    let grid = match &evals[..] {
        [eval] if outer.tiles.is_empty() && (job.ordered || !eval.is_boxed()) => writer.slices(eval),
        [eval] if outer.tiles.is_empty() => match Contraction::of(function, eval, outer, settings.tensor_cores) {
            Some(contraction) => writer.contraction(&contraction, spec, settings),
            None => writer.teams(eval, spec),
        },
        _ => writer.group(&evals),
    };
    let (mut kernel, shared_bytes) = (writer.builder.kernel, writer.buffers.shared_bytes + grid.shared_bytes);
    if shared_bytes > limit {
        return Err(no_room());
    }
    let parameters = kernel.buffers.len() + kernel.slots().len();
    if parameters > MOST_PARAMETERS {
        return Err(Error::unsupported(format!(
            "one kernel takes {parameters} tensors and dimensions, past the {MOST_PARAMETERS} that a GPU's may; \
             compile for a CPU"
        )));
    }
    kernel.name = grid.name;
    let overlaps = settings.overlap && spec.capability() >= Some(90);
    kernel.launch = Some(Launch { threads: grid.threads as u32, shared_bytes: shared_bytes as u32, overlaps });
    Ok(Emitted { kernel, bags: writer.buffers.bags, tasks: grid.blocks, cycles: 0.0 })
}

impl Writer<'_> {
    /// The block, and its number.
    fn start(&mut self, threads: i64, blocks: &Index) -> (Block, Index) {
        let number = self.builder.kernel.nodes.intern(Def::FirstTask, ValueType::INDEX);
        let number = if blocks.is(1) { Index::ZERO } else { self.builder.bind(number, blocks.clone()) };
        (Block::new(&mut self.builder, threads, self.buffers.shared_bytes), number)
    }

    fn facts<'e>(&self, eval: &'e Eval) -> Facts<'e> {
        Facts::new(self.function, eval, self.outer, &self.buffers)
    }

    fn slices(&mut self, eval: &Eval) -> Grid {
        let (slices, facts) = (Slices::new(self.function, eval), self.facts(eval));
        let blocks = slices.count().div_ceil(WARP);
        let (block, number) = self.start(WARP, &blocks);
        slices.write(&mut self.builder, &facts, &(number * WARP + block.thread));
        Grid { name: "ordered".into(), blocks, threads: WARP, shared_bytes: 0 }
    }

    fn contraction(&mut self, contraction: &Contraction, spec: &Spec, settings: Settings) -> Grid {
        let (tile, facts) = (contraction.tile(spec, settings), self.facts(contraction.eval));
        let blocks = Index::product(&contraction.blocks(&tile));
        let (block, number) = self.start(tile.threads(), &blocks);
        contraction.write(&mut self.builder, &facts, &tile, &block, &number);
        Grid { name: tile.to_string(), blocks, threads: block.threads, shared_bytes: contraction.shared_bytes(&tile) }
    }

    fn teams(&mut self, eval: &Eval, spec: &Spec) -> Grid {
        let room = i64::from(spec.multiprocessors()) * THREADS_AT_ONCE;
        let (teams, facts) = (Teams::new(self.function, eval, self.outer, room), self.facts(eval));
        let threads = teams.least_threads().max(THREADS);
        let blocks = teams.rounds(threads);
        let (block, number) = self.start(threads, &blocks);
        teams.write(&mut self.builder, &facts, &block, &number);
        Grid { name: teams.to_string(), blocks, threads, shared_bytes: teams.shared_bytes(threads) }
    }

    /// A block runs each of a tile's Evals in turn.
    fn group(&mut self, evals: &[Eval]) -> Grid {
        let (function, outer) = (self.function, self.outer);
        let vectors = evals.iter().map(|eval| Teams::new(function, eval, outer, 1).vectors).max().unwrap_or(1);
        let wanted = ((vectors as u64).div_ceil(VECTORS_OF_A_THREAD as u64).next_power_of_two() as i64).max(WARP);
        let (threads, blocks) = (wanted.min(MOST_GROUP_THREADS), Index::product(&outer.tiles));
        let (block, number) = self.start(threads, &blocks);
        let tile = run_start(&mut self.builder, &number, &outer.tiles, 1);
        self.builder.tiles = tile.iter().map(|coordinate| self.builder.index(coordinate)).collect();
        let (mut names, mut shared_bytes) = (Vec::new(), 0);
        for (position, eval) in evals.iter().enumerate() {
            if position > 0 {
                self.builder.push(Stmt::Barrier);
            }
            let facts = self.facts(eval);
            if !eval.is_boxed() {
                let slices = Slices::new(function, eval);
                self.builder.repeat(&slices.count().div_ceil(threads), 1, |builder, round| {
                    slices.write(builder, &facts, &(round * threads + &block.thread));
                });
                continue;
            }
            let teams = Teams::new(function, eval, outer, threads);
            let (rounds, exchanges) = (teams.rounds(threads), teams.shared_bytes(threads));
            let copies = if eval.accumulators.is_empty() { VECTORS_OF_A_THREAD } else { 1 };
            unrolled(&mut self.builder, &rounds, copies, |builder, steps| {
                for round in steps {
                    teams.write(builder, &facts, &block, round);
                    if exchanges > 0 && !rounds.is(1) {
                        builder.push(Stmt::Barrier);
                    }
                }
            });
            names.push(teams.to_string());
            shared_bytes = shared_bytes.max(exchanges);
        }
        Grid { name: format!("group_{}", names.join("_then_")), blocks, threads, shared_bytes }
    }
}
