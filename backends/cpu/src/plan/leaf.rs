//! The instructions at the heart of a sum of products, which are all that instruction sets differ in.

use coco::schedule::Schedule;
use coco::spec::Spec;
use coco::{BlockSum, Eval, Expr, Function, Op, Type};
use mim::MATRIX_SIDE;

/// How an instruction holds its sums.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    /// This operation, with a sum in each lane.
    Apply(Op),
    /// [`mim::Def::Products`], with a sum in each lane.
    Lanes,
    /// The same, adding across a vector's lanes into a scalar.
    Across,
    /// The same, with two rows by two columns in a vector.
    Square,
    /// [`mim::Stmt::Matrix`], which takes several words of steps.
    Matrix,
}

/// One instruction that adds products to sums.
#[derive(Debug, PartialEq)]
pub struct Leaf {
    pub instruction: Instruction,
    /// The data's type, and the widest that the weights may have.
    pub factors: [Type; 2],
    /// The rows of results that it serves.
    pub rows: i64,
    /// The lanes that hold parts of one result, which are added up after the reduction.
    pub lanes: i64,
    /// The steps of the reduction that it takes. So many weights of each result are packed together.
    pub steps: i64,
    /// How many of it in a row add into sums of 16 bits, which are then widened.
    pub run: i64,
    /// The issue slots that it takes, and that each of its loaded factors takes to be unpacked.
    pub slots: f64,
    pub unpacking: f64,
    /// The feature that it needs, and the widest vectors that it then has.
    needs: Option<(&'static str, u32)>,
}

const fn leaf(instruction: Instruction, factors: [Type; 2], steps: i64, feature: &'static str, bits: u32) -> Leaf {
    let needs = Some((feature, bits));
    Leaf { instruction, factors, rows: 1, lanes: 1, steps, run: 1, slots: 1.0, unpacking: 0.0, needs }
}

const fn words(op: Op, factors: [Type; 2], steps: i64, slots: f64, feature: &'static str, bits: u32) -> Leaf {
    Leaf { slots, ..leaf(Instruction::Apply(op), factors, steps, feature, bits) }
}

/// A multiply-add whose neighbouring lanes take neighbouring steps, so that few results still fill a vector.
const fn split(steps: i64) -> Leaf {
    Leaf { lanes: steps, needs: None, ..words(Op::Fma, [Type::F32; 2], steps, 1.0, "", 0) }
}

/// Helium's `vmladava`, whose loads widen fewer bytes to fill a vector.
const fn across(steps: i64) -> Leaf {
    leaf(Instruction::Across, [Type::I8; 2], steps, "mve", 128)
}

/// Arm's `smmla` and `bfmmla`.
const fn square(ty: Type, steps: i64, feature: &'static str) -> Leaf {
    Leaf { rows: 2, ..leaf(Instruction::Square, [ty; 2], steps, feature, 128) }
}

/// AMX, which is assumed to take a cycle for each row.
const fn matrix(factors: [Type; 2], steps: i64, feature: &'static str) -> Leaf {
    Leaf {
        rows: MATRIX_SIDE as i64,
        slots: 2.0 * MATRIX_SIDE as f64,
        ..leaf(Instruction::Matrix, factors, steps, feature, 512)
    }
}

/// Of those with the same types, steps and rows, the first that a processor has is its best.
static LEAVES: [Leaf; 25] = [
    matrix([Type::U8, Type::I8], 4, "amx-int8"),
    matrix([Type::Bf16; 2], 2, "amx-bf16"),
    leaf(Instruction::Lanes, [Type::Bf16; 2], 2, "avx512bf16", 512),
    square(Type::I8, 8, "i8mm"),
    square(Type::Bf16, 4, "bf16"),
    words(Op::DotU8, [Type::U8, Type::I8], 4, 1.0, "avx512vnni", 512),
    words(Op::DotU8, [Type::U8, Type::I8], 4, 1.0, "avxvnni", 256),
    words(Op::DotI8, [Type::I8; 2], 4, 1.0, "dotprod", 512),
    words(Op::DotI16, [Type::I16; 2], 2, 1.0, "avx512vnni", 512),
    words(Op::DotI16, [Type::I16; 2], 2, 1.0, "avxvnni", 256),
    words(Op::DotI16, [Type::I16; 2], 2, 2.0, "sse2", 512),
    words(Op::DotI16, [Type::I16; 2], 2, 2.0, "simd128", 512),
    words(Op::DotU8, [Type::I8, Type::U8], 4, 1.0, "avx512vnni", 512),
    words(Op::DotU8, [Type::I8, Type::U8], 4, 1.0, "avxvnni", 256),
    words(Op::DotHalves, [Type::I8, Type::U8], 4, 1.5, "ssse3", 512),
    words(Op::DotHalves, [Type::I8, Type::U8], 4, 1.5, "relaxed-simd", 512),
    Leaf { run: 2, ..words(Op::DotHalves, [Type::U8, Type::I8], 4, 2.5, "ssse3", 512) },
    Leaf { unpacking: 2.0, ..words(Op::DotI8, [Type::I8; 2], 4, 2.0, "dsp", 32) },
    across(4),
    across(8),
    across(16),
    split(2),
    split(4),
    split(8),
    split(16),
];

impl Leaf {
    pub fn is(&self, op: Op) -> bool {
        self.instruction == Instruction::Apply(op)
    }

    pub fn is_matrix(&self) -> bool {
        self.instruction == Instruction::Matrix
    }

    /// Whether the processor gains by it. Intel's `vdpbf16ps` and Apple's squares take as long as the instructions that
    /// they would replace, or longer. Only AMD has SSE4a.
    fn pays_on(&self, spec: &Spec) -> bool {
        match self.instruction {
            Instruction::Lanes => {
                spec.vector_bits() == 512 && (spec.processor().starts_with("znver") || spec.has_feature("sse4a"))
            }
            Instruction::Square => !spec.processor().starts_with("apple") && !spec.triple().contains("apple"),
            Instruction::Matrix => spec.has_matrix_unit(),
            Instruction::Apply(_) | Instruction::Across => true,
        }
    }
}

fn available(spec: &Spec) -> impl Iterator<Item = &'static Leaf> {
    let has = |(feature, bits)| spec.has_feature(feature) && spec.vector_bits() <= bits;
    LEAVES.iter().filter(move |leaf| leaf.needs.is_none_or(has) && leaf.pays_on(spec))
}

/// See [`coco::Backend::multiplies_bf16`].
pub fn multiplies_bf16(spec: &Spec) -> bool {
    available(spec).any(|leaf| leaf.factors[0] == Type::Bf16)
}

/// See [`coco::Backend::integer_factor`].
pub fn integer_factor(spec: &Spec) -> Type {
    // Without vectors, a load widens a byte for nothing.
    let plain = if spec.is_microcontroller() { Type::I8 } else { Type::I16 };
    available(spec).map(|leaf| leaf.factors[0]).find(|ty| !ty.is_float()).unwrap_or(plain)
}

/// See [`coco::Backend::has_short_sums`].
pub fn has_short_sums(spec: &Spec) -> bool {
    available(spec).find(|leaf| leaf.factors == [Type::U8, Type::I8]).is_some_and(|leaf| leaf.run > 1)
}

/// A sum of products, with the leaves that can compute it.
#[derive(Clone)]
pub struct Product<'a> {
    /// The weights are the constant factor, if there is one.
    pub data: &'a Expr,
    pub weights: &'a Expr,
    /// Where the sum is of integers in blocks, which are these two factors' products.
    pub blocks: Option<BlockSum<'a>>,
    /// The leaf that takes single steps of 16-bit integers with half of each lane idle, which outruns a 32-bit multiply.
    pub halves: Option<&'static Leaf>,
    /// Those that take several steps at once, each in another shape. The factors are stored in their types.
    pub leaves: Vec<&'static Leaf>,
}

/// How many of the stored value share a byte, or else 1.
pub fn fields(stored: &Expr) -> i64 {
    stored.as_field().map_or(1, |field| i64::from(8 / field.bits))
}

impl<'a> Product<'a> {
    pub fn of(function: &Function, eval: &'a Eval, spec: &Spec) -> Option<Self> {
        let is_short = |factor: &Expr| factor.ty() == Type::I32 && factor.fits(Type::I16);
        let blocks = eval.block_sum().filter(|blocks| blocks.factors.into_iter().all(is_short));
        let factors = blocks.as_ref().map(|blocks| blocks.factors).or(eval.factors());
        let [a, b] = factors.filter(|[a, b]| a.ty() == Type::F32 || is_short(a) && is_short(b))?;
        let (data, weights) = if function.is_constant(a) { (b, a) } else { (a, b) };
        let halves = available(spec).find(|leaf| leaf.is(Op::DotI16) && is_short(a));
        let load = data.stored().as_load().filter(|load| load.lookups.is_empty());
        let is_packed = function.is_packable(weights.stored()) && !function.is_constant(data);
        let takes = |leaf: &&Leaf| {
            let ([own, widest], weights) = (leaf.factors, weights.stored());
            let limits = || weights.as_field().map_or(weights.ty().limits(), |field| (0, (1 << field.bits) - 1));
            let fits = if widest.is_float() {
                weights.ty() == widest
            } else {
                weights.ty().is_integer() && widest.holds(limits())
            };
            // Only a block's short sums stay within 16 bits, and no other sum takes a byte's fields in turn.
            let suits = match &blocks {
                Some(_) if !matches!(leaf.instruction, Instruction::Apply(_)) => false,
                Some(blocks) => leaf.run == 1 && blocks.size % (leaf.steps * fields(weights)) == 0,
                None if leaf.run > 1 => {
                    let has_runs = eval.reduction.last().is_some_and(|last| (last % (leaf.run * leaf.steps)).is(0));
                    has_short_sums(spec) && fields(weights) == 1 && (has_runs || eval.schedule.is_some())
                }
                None => !leaf.is(Op::DotHalves) && fields(weights) == 1,
            };
            let is_loaded = load.is_some_and(|load| load.guards.is_empty() || !leaf.is_matrix());
            is_loaded && is_packed && data.stored().ty() == own && fits && suits
        };
        let mut leaves: Vec<_> = available(spec).filter(takes).collect();
        leaves.dedup_by_key(|leaf| (leaf.steps, leaf.rows));
        Some(Product { data, weights, blocks, halves, leaves })
    }

    pub fn leaf(&self, schedule: &Schedule) -> Option<&'static Leaf> {
        self.leaves
            .iter()
            .copied()
            .find(|leaf| leaf.steps == schedule.steps && leaf.is_matrix() == (schedule.words > 1))
    }

    /// The factor, as it is stored, that is one load for all of this axis.
    pub fn broadcast(&self, vector: usize) -> Option<&'a Expr> {
        [self.data, self.weights]
            .map(Expr::stored)
            .into_iter()
            .find(|it| it.as_load().is_some() && !it.uses_axis(vector))
    }

    /// How many times the leaf passes over the weights: sums of 16 bits take a byte's weights in two halves.
    pub fn passes(&self, leaf: &Leaf) -> i64 {
        1 + i64::from(leaf.is(Op::DotHalves) && leaf.run == 1 && fields(self.weights.stored()) == 1)
    }

    /// The issue slots of a single step.
    pub fn slots(&self) -> Option<f64> {
        (self.data.ty() == Type::I32).then(|| self.halves.map_or(1.0, |leaf| leaf.slots))
    }
}
