//! Small unsigned codes, packed into words along an axis with the least significant bit first.

use coco::index::map;
use coco::{Error, Expr, Index, Op, Result, Scalar, Type};

use crate::graph::{Graph, Tensor};

/// Each `group` codes are the digits, in base `radix`, of one field of the least width that holds them.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    radix: i64,
    group: i64,
    width: i64,
}

impl Packing {
    pub fn new(radix: i64, group: i64) -> Result<Packing> {
        let limit = u32::try_from(group).ok().and_then(|group| radix.checked_pow(group));
        let limit = limit.filter(|_| (2..=256).contains(&radix) && group > 0);
        let limit =
            limit.ok_or_else(|| Error::invalid(format!("groups of {group} codes below {radix} cannot be packed")))?;
        Ok(Packing { radix, group, width: i64::from((limit - 1).ilog2()) + 1 })
    }

    pub fn bits(bits: i64) -> Result<Packing> {
        ensure!((1..=8).contains(&bits), "codes of {bits} bits cannot be packed");
        Packing::new(1 << bits, 1)
    }

    /// What a digit is worth.
    fn power(&self, graph: &mut Graph, digit: Index) -> Result<Expr> {
        let powers = graph.list(Type::I64, &[self.group], (0..self.group).map(|n| self.radix.pow(n as u32).into()))?;
        Ok(graph.load(&powers, vec![digit]))
    }

    fn words(&self, codes: &Index, ty: Type) -> Result<Index> {
        ensure!(ty.is_unsigned() && ty.bits() <= 32, "codes cannot be packed into {ty} words");
        Ok((codes.div_ceil(self.group) * self.width).div_ceil(i64::from(ty.bits())))
    }

    pub fn pack(&self, graph: &mut Graph, x: &Tensor, axis: usize, ty: Type) -> Result<Tensor> {
        ensure!(x.ty == Type::U8, "the codes have {} elements", x.ty);
        let (words, digit) = (self.words(&x.shape[axis], ty)?, Index::axis(x.rank()));
        let term = at(x, axis, Index::axis(axis) * self.group + &digit) * self.power(graph, digit)?;
        let shape = with(x, axis, x.shape[axis].div_ceil(self.group));
        let fields = graph.reduce(&shape, vec![self.group.into()], Op::Add, term, |field| field)?;
        regroup(graph, &fields, axis, words, [self.width, ty.bits().into()], ty)
    }

    /// Gives `count` codes along the axis, as `U8`.
    pub fn unpack(&self, graph: &mut Graph, x: &Tensor, axis: usize, count: &Index) -> Result<Tensor> {
        graph.require_equal(&x.shape[axis], &self.words(count, x.ty)?, "the words do not hold that many codes")?;
        let fields = regroup(graph, x, axis, count.div_ceil(self.group), [x.ty.bits().into(), self.width], Type::I64)?;
        let digits =
            at(&fields, axis, Index::axis(axis) / self.group) / self.power(graph, Index::axis(axis) % self.group)?;
        let code = Expr::apply(Op::Rem, [digits, Expr::constant(self.radix)]);
        graph.compute(&with(x, axis, count.clone()), code.cast(Type::U8))
    }
}

fn with(x: &Tensor, axis: usize, extent: Index) -> Vec<Index> {
    [&x.shape[..axis], &[extent], &x.shape[axis + 1..]].concat()
}

/// The element at this position along the axis as an `I64`, or zero past its end.
fn at(x: &Tensor, axis: usize, position: Index) -> Expr {
    let mut at = map::identity(x.rank());
    at[axis] = position;
    x.load_or(at, Scalar::zero(x.ty), [axis]).cast(Type::I64)
}

/// Cuts a stream of fields of `from` bits into `count` fields of `into` bits.
fn regroup(
    graph: &mut Graph,
    x: &Tensor,
    axis: usize,
    count: Index,
    [from, into]: [i64; 2],
    ty: Type,
) -> Result<Tensor> {
    // As many bits move at a time as never straddle a field of either kind.
    let run = (1..=from.min(into)).rfind(|run| from % run == 0 && into % run == 0).unwrap_or(1);
    let step = if run == into { Index::ZERO } else { Index::axis(x.rank()) * run };
    let bit = Index::axis(axis) * into + &step;
    let shifted = Expr::apply(Op::Shr, [at(x, axis, &bit / from), Expr::index(bit % from)]);
    let bits = Expr::apply(Op::And, [shifted, Expr::constant(i64::MAX >> (63 - run))]);
    let reduction = (run != into).then(|| (into / run).into()).into_iter().collect();
    graph.reduce(&with(x, axis, count), reduction, Op::Add, Expr::apply(Op::Shl, [bits, Expr::index(step)]), |all| {
        all.cast(ty)
    })
}
