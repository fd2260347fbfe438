//! Writes one job as a kernel: picks its schedule, and sizes its blocks and their number.

use coco::expr::Access;
use coco::index::Var;
use coco::spec::{Device, Spec};
use coco::{Error, Eval, Expr, Function, Index, Ranges, Result};
use lowering::{Buffers, Builder, Emitted, EvalAnalysis, Job};
use mim::{Barrier, Def, Launch, Stmt, ValueType, WARP};

use crate::attention::{self, Attention};
use crate::block::{Block, bind_index, delinearise};
use crate::contraction::{Contraction, Tile};
use crate::cost::{RATES, Shape, TileUsage};
use crate::ordered::Slices;
use crate::teams::Teams;
use crate::{Hardware, Settings};

/// The default block size. Such blocks fill a multiprocessor evenly, and are few enough to launch quickly.
const THREADS: i64 = 128;

/// How many threads a multiprocessor needs to hide memory latency.
pub const RESIDENT_THREADS: i64 = 1024;

/// How many vectors of a row each thread of a Group takes. Their loads overlap, and a block with fewer warps reduces
/// faster.
const VECTORS_OF_A_THREAD: i64 = 4;
const MOST_GROUP_THREADS: i64 = 256;

/// About 7 µs. Up to here, an early start saves an H100 more than crowding costs it.
const MOST_CROWDED_CYCLES: f64 = 14_000.0;

/// A kernel's parameters may take 4 kB, and each pointer takes 8 bytes.
const MOST_PARAMETERS: usize = 500;

struct Writer<'a> {
    builder: Builder,
    function: &'a Function,
    outer: &'a Ranges,
    buffers: Buffers,
    hardware: Hardware,
}

/// The name and launch configuration of the kernel that a schedule wrote.
struct Grid {
    name: String,
    blocks: Index,
    threads: i64,
    shared_bytes: i64,
    /// See [`crowds`].
    crowds: bool,
}

pub fn write(function: &Function, job: &Job, spec: &Spec, settings: Settings) -> Result<Emitted> {
    if job.nest.is_sequential() || job.nest.evals.iter().any(|eval| eval.condition.is_some()) {
        return Err(Error::unsupported("a Group with loops or conditions runs only on a CPU"));
    }
    let (outer, test) = &without_test(job);
    let arranged = |eval: &Eval| match eval.schedule {
        None if !job.ordered && eval.is_rectangular() => lowering::arrange(function, eval, outer),
        _ => eval.clone(),
    };
    let evals: Vec<Eval> = job.nest.evals.iter().map(arranged).collect();
    let mut builder = Builder::new(outer.clone(), Device::Cuda);
    let buffers = Buffers::declare(&mut builder, function, &evals);
    let hardware = Hardware::new(spec, settings);
    let mut writer = Writer { builder, function, outer, buffers, hardware };
    let limit = hardware.shared_bytes;
    let no_room = || Error::unsupported(format!("a Group does not fit in {limit} bytes of shared memory"));
    let attention = Attention::of(function, &evals, outer);
    let grid = match &evals[..] {
        [eval] if outer.tiles.is_empty() && (job.ordered || !eval.is_rectangular()) => writer.slices(eval),
        _ if let Some(parts) = contractions(function, &evals, outer, &hardware) => writer.contractions(parts),
        _ if are_side_by_side(function, &evals, outer) => writer.teams(&evals),
        _ if let Some(plan) = attention.as_ref().and_then(|found| found.plan(function, &hardware)) => {
            writer.attention(&plan)
        }
        _ if writer.buffers.shared_bytes > limit => return Err(no_room()),
        _ => writer.group(&evals),
    };
    let (mut kernel, shared_bytes) = (writer.builder.kernel, grid.shared_bytes);
    if shared_bytes > limit {
        return Err(no_room());
    }
    let parameters = kernel.buffers.len();
    if parameters > MOST_PARAMETERS {
        return Err(Error::unsupported(format!(
            "one kernel takes {parameters} tensors, past the {MOST_PARAMETERS} that a GPU's may; \
             the pipeline needs `split-wide`, or a CPU"
        )));
    }
    kernel.name = grid.name;
    let overlaps = settings.overlap && spec.capability() >= Some(90) && !grid.crowds;
    kernel.launch = Some(Launch { threads: grid.threads as u32, shared_bytes: shared_bytes as u32, overlaps });
    Ok(Emitted { kernel, bags: writer.buffers.bags, tasks: grid.blocks * test, cycles: 0.0 })
}

/// Whether a kernel of these tiles would lose by starting early. Its blocks would double up on the multiprocessors that
/// are idle then, and leave others without one.
fn crowds(parts: &[(&Shape, TileUsage)], &Hardware { multiprocessors, .. }: &Hardware) -> bool {
    parts.iter().map(|(_, usage)| usage.blocks).sum::<f64>() <= multiprocessors as f64
        && parts.iter().any(|(shape, usage)| RATES.cycles(shape, usage, multiprocessors) > MOST_CROWDED_CYCLES)
}

/// The job's ranges, and apart from them the test that makes it a version. That only decides whether there are blocks.
fn without_test(job: &Job) -> (Ranges, Index) {
    let mut outer = job.outer.clone();
    let last = outer.tiles.len().wrapping_sub(1);
    let is_used = job.nest.evals.iter().any(|eval| uses_tile(eval, last));
    let Some(test) = outer.tiles.pop_if(|test| !is_used && job.outer.bounds(test).1 <= 1) else {
        return (outer, Index::ONE);
    };
    // A version for large batches is planned for one.
    let large = Ranges { small: Vec::new(), ..outer.clone() };
    (if large.typical(&test) > outer.typical(&test) { large } else { outer }, test)
}

fn uses_tile(eval: &Eval, tile: usize) -> bool {
    let parts = Expr::parts_of(eval.exprs());
    let indices = parts.iter().flat_map(|part| part.own_indices()).chain(&eval.store.indices);
    indices.chain(&eval.axes()).chain(eval.lookups.iter().map(|it| &it.extent)).any(|index| index.uses(Var::Tile(tile)))
}

/// Whether the Evals can share a launch (horizontal fusion): none reads or rewrites another's results.
pub fn are_side_by_side(function: &Function, evals: &[Eval], outer: &Ranges) -> bool {
    let home = |access: &Access| function.home(function[access.object].bag);
    let is_apart = |eval: &Eval| {
        let others = evals.iter().filter(|other| !std::ptr::eq(*other, eval));
        let mut accesses = others.flat_map(|it| it.loads().into_iter().map(|load| &load.access).chain([&it.store]));
        eval.is_rectangular() && accesses.all(|access| home(access) != home(&eval.store))
    };
    outer.tiles.is_empty() && !evals.is_empty() && evals.iter().all(is_apart)
}

/// The Evals as contractions that can share a launch.
pub fn contractions<'a>(
    function: &Function,
    evals: &'a [Eval],
    outer: &Ranges,
    hardware: &Hardware,
) -> Option<Vec<Contraction<'a>>> {
    are_side_by_side(function, evals, outer).then_some(())?;
    evals.iter().map(|eval| Contraction::of(function, eval, outer, hardware)).collect()
}

impl Writer<'_> {
    /// Starts a kernel. Returns the block, and its index in the grid.
    fn start(&mut self, threads: i64, blocks: &Index) -> (Block, Index) {
        let number = self.builder.kernel.nodes.intern(Def::FirstTask, ValueType::INDEX);
        let number = if blocks.is(1) { Index::ZERO } else { self.builder.bind(number, blocks.clone()) };
        (Block::new(&mut self.builder, threads, self.buffers.shared_bytes), number)
    }

    fn analysis<'e>(&self, eval: &'e Eval) -> EvalAnalysis<'e> {
        EvalAnalysis::new(self.function, eval, self.outer, &self.buffers)
    }

    fn slices(&mut self, eval: &Eval) -> Grid {
        let (slices, analysis) = (Slices::new(self.function, eval), self.analysis(eval));
        let blocks = slices.count().div_ceil(WARP);
        let (block, number) = self.start(WARP, &blocks);
        slices.write(&mut self.builder, &analysis, &(number * WARP + block.thread));
        Grid { name: "ordered".into(), blocks, threads: WARP, shared_bytes: 0, crowds: false }
    }

    /// Each part takes a range of the grid's blocks. `write` gets its place, and the block's number in that range.
    fn side_by_side<'e>(
        &mut self,
        threads: i64,
        parts: &[(&'e Eval, Index)],
        write: impl Fn(&mut Builder, usize, &EvalAnalysis<'e>, &Block, &Index),
    ) -> Index {
        let counts: Vec<Index> = parts.iter().map(|(_, blocks)| blocks.clone()).collect();
        let blocks = counts.iter().fold(Index::ZERO, |sum, count| sum + count);
        let (block, number) = self.start(threads, &blocks);
        let analyses: Vec<EvalAnalysis> = parts.iter().map(|(eval, _)| self.analysis(eval)).collect();
        branch_to_part(&mut self.builder, &counts, 0, &number, &|builder, n, own| {
            write(builder, n, &analyses[n], &block, own)
        });
        blocks
    }

    fn contractions(&mut self, parts: Vec<Contraction>) -> Grid {
        let tiles = Tile::choose(parts.iter().map(|part| part.shape).collect(), &self.hardware);
        let names: Vec<String> = tiles.iter().map(|(tile, shape)| self.hardware.name(tile, shape)).collect();
        let counts = parts.iter().zip(&tiles).map(|(part, (tile, _))| (part.eval, Index::product(&part.blocks(tile))));
        let threads = tiles[0].0.threads();
        let blocks = self.side_by_side(threads, &Vec::from_iter(counts), |builder, n, analysis, block, number| {
            parts[n].write(builder, analysis, &tiles[n].0, block, number);
        });
        let shared_bytes = tiles.iter().map(|(tile, _)| tile.shared_bytes()).fold(0, i64::max);
        let usages = Vec::from_iter(tiles.iter().map(|(tile, shape)| (shape, tile.usage(shape))));
        Grid { name: names.join("_and_"), blocks, threads, shared_bytes, crowds: crowds(&usages, &self.hardware) }
    }

    /// The Group's locals are never materialised, so they need not fit in shared memory.
    fn attention(&mut self, plan: &attention::Plan) -> Grid {
        let blocks = Index::product(&plan.blocks());
        let (block, number) = self.start(plan.tile.threads(), &blocks);
        let analysis = |eval| EvalAnalysis::new(self.function, eval, &self.function.ranges(), &self.buffers);
        plan.write(&mut self.builder, &plan.attention.evals.each_ref().map(analysis), &block, &number);
        let (name, shared_bytes) = (self.hardware.name(&plan.tile, &plan.shape), plan.tile.shared_bytes());
        let crowds = crowds(&[(&plan.shape, plan.tile.usage(&plan.shape))], &self.hardware);
        Grid { name, blocks, threads: block.threads, shared_bytes, crowds }
    }

    fn teams(&mut self, evals: &[Eval]) -> Grid {
        let resident_threads = self.hardware.multiprocessors * RESIDENT_THREADS / evals.len() as i64;
        let parts =
            Vec::from_iter(evals.iter().map(|eval| Teams::new(self.function, eval, self.outer, resident_threads)));
        let threads = parts.iter().map(Teams::least_threads).fold(THREADS, i64::max);
        let counts = Vec::from_iter(evals.iter().zip(parts.iter().map(|teams| teams.rounds(threads))));
        let blocks = self.side_by_side(threads, &counts, |builder, n, analysis, block, number| {
            parts[n].write(builder, analysis, block, std::slice::from_ref(number));
        });
        let shared_bytes = parts.iter().map(|teams| teams.shared_bytes(threads)).fold(0, i64::max);
        Grid {
            name: Vec::from_iter(parts.iter().map(Teams::to_string)).join("_and_"),
            blocks,
            threads,
            shared_bytes,
            crowds: false,
        }
    }

    /// A block runs each of a tile's Evals in turn.
    fn group(&mut self, evals: &[Eval]) -> Grid {
        let (function, outer) = (self.function, self.outer);
        let vectors = evals.iter().map(|eval| Teams::new(function, eval, outer, 1).vectors).max().unwrap_or(1);
        let wanted = ((vectors as u64).div_ceil(VECTORS_OF_A_THREAD as u64).next_power_of_two() as i64).max(WARP);
        let (threads, blocks) = (wanted.min(MOST_GROUP_THREADS), Index::product(&outer.tiles));
        let (block, number) = self.start(threads, &blocks);
        let tile = delinearise(&mut self.builder, &number, &outer.tiles, 1);
        self.builder.tiles = tile.iter().map(|coordinate| self.builder.index(coordinate)).collect();
        let (mut names, mut shared_bytes) = (Vec::new(), 0);
        for (position, eval) in evals.iter().enumerate() {
            if position > 0 {
                self.builder.push(Stmt::Barrier(Barrier::Block));
            }
            let analysis = self.analysis(eval);
            if !eval.is_rectangular() {
                let slices = Slices::new(function, eval);
                self.builder.repeat(&slices.count().div_ceil(threads), 1, |builder, round| {
                    slices.write(builder, &analysis, &(round * threads + &block.thread));
                });
                continue;
            }
            let teams = Teams::new(function, eval, outer, threads);
            let (rounds, exchanges) = (teams.rounds(threads), teams.shared_bytes(threads));
            let copies = teams.rounds_at_once(threads).min(outer.bounds(&rounds).1).max(1);
            self.builder.repeat(&rounds.div_ceil(copies), 1, |builder, trip| {
                teams.write(builder, &analysis, &block, &Vec::from_iter((0..copies).map(|copy| &trip * copies + copy)));
                if exchanges > 0 && !rounds.is(1) {
                    builder.push(Stmt::Barrier(Barrier::Block));
                }
            });
            names.push(teams.to_string());
            shared_bytes = shared_bytes.max(exchanges);
        }
        let shared_bytes = self.buffers.shared_bytes + shared_bytes;
        Grid { name: format!("group_{}", names.join("_then_")), blocks, threads, shared_bytes, crowds: false }
    }
}

/// Branches to the part that owns block `number`, which counts from the first block of part `first`.
fn branch_to_part(
    builder: &mut Builder,
    counts: &[Index],
    first: usize,
    number: &Index,
    write: &dyn Fn(&mut Builder, usize, &Index),
) {
    let own = |builder: &mut Builder| {
        let own = bind_index(builder, number, &counts[first]);
        write(builder, first, &own);
    };
    if first + 1 == counts.len() {
        return own(builder);
    }
    let is_own = builder.within(number, &counts[first]);
    builder
        .branch(is_own, own, |builder| branch_to_part(builder, counts, first + 1, &(number - &counts[first]), write));
}
