//! Chooses what each output and each layer of a model is judged by.

use coco::expr::Form;
use coco::spec::Device;
use coco::{Eval, Function, Instr, Op, Type};
use compare::{Difference, Tolerance};
use modelc_compiler::stages::{self, Format};
use modelc_compiler::{Numerics, Precision};

use crate::{Against, Model};

/// The relative L2 error of a quantised model's outputs. A value that is rounded the other way changes those after it,
/// so two right implementations end up about as far apart as each is from the float model. A wrong layer fits within
/// it too, so it takes the layers to tell which of the two an error is.
const DRIFT: f64 = 0.15;

/// What a layer may be off by where it rounds in several stages, since a step that goes the other way in one can grow
/// in the next: the root mean square in steps, and the relative L2 error of floats. The reference rounds in its own way,
/// while a kernel and the evaluator seldom round differently.
const KERNEL_DRIFT: (f64, f64) = (0.25, 2e-3);
const TRANSLATION_DRIFT: (f64, f64) = (1.0, 2e-2);

/// What the flags set. Where one is absent, the default for the type holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub relative: Option<f64>,
    pub absolute: Option<f64>,
    pub steps: Option<u64>,
}

/// A difference, and what it is judged by.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub difference: Difference,
    pub tolerance: Tolerance,
}

impl Finding {
    pub fn is_allowed(&self) -> bool {
        self.tolerance.allows(&self.difference)
    }

    pub fn worse(self, other: Self) -> Self {
        let rank = |finding: &Self| (!finding.is_allowed(), finding.difference.severity());
        if rank(&self) < rank(&other) { other } else { self }
    }
}

#[derive(Clone)]
pub(crate) struct Tolerances {
    /// The float types that the model holds its results in.
    floats: Vec<Type>,
    /// Whether it rounds values that it computes to narrow integers.
    quantised: bool,
    /// Whether the reference is to round each of those as the library does.
    same_integers: bool,
    sums_floats: bool,
    /// Where the flags narrow the model, what that may cost an output.
    narrowing: Option<f64>,
    flags: Overrides,
}

/// The relative and the absolute part. The latter is a rounding step of 1, which is as well as a saturated sigmoid is
/// computed.
fn default(ty: Type) -> (f64, f64) {
    match ty {
        Type::Bf16 => (5e-2, 1e-4),
        Type::F16 => (1e-2, 1e-4),
        Type::F32 => (1e-4, 1e-7),
        Type::F64 => (1e-9, 1e-15),
        _ => (0.0, 0.0),
    }
}

/// For a tensor of type `ty`, in a model that also computes in the float types `others`: the coarsest decides.
fn by_type(ty: Type, quantised: bool, others: impl Iterator<Item = Type>, flags: Overrides) -> Tolerance {
    let by_norm = ty.is_float() || quantised && flags.steps.is_none() && flags.relative.or(flags.absolute).is_some();
    if !by_norm {
        return Tolerance::Steps(flags.steps.unwrap_or(quantised.into()));
    }
    let (relative, absolute) = others.map(default).fold(default(ty), |a, b| if a.0 < b.0 { b } else { a });
    Tolerance::Norm { relative: flags.relative.unwrap_or(relative), absolute: flags.absolute.unwrap_or(absolute) }
}

fn is_narrow(ty: Type) -> bool {
    ty.is_integer() && ty.bits() <= 16
}

/// 1 if the Eval makes a narrow integer of a float, or scales in fixed point.
pub(crate) fn roundings(eval: &Eval) -> usize {
    usize::from(eval.value.parts().into_iter().any(|part| match part.form() {
        Form::Apply(Op::Cast(ty), _) => is_narrow(*ty) && part.parts().iter().any(|part| part.ty().is_float()),
        Form::Apply(op, _) => *op == Op::MulHigh,
        _ => false,
    }))
}

/// Whether the function rounds values that depend on its inputs to quantised ones.
fn is_quantised(function: &Function) -> bool {
    let stated = |object: &coco::Object| object.source.as_ref().is_some_and(|source| source.quantisation.is_some());
    let evals = || function.body.iter().flat_map(Instr::evals);
    let multiplies_integers =
        evals().any(|eval| eval.block_sum().is_some() || eval.factors().is_some_and(|[a, _]| a.ty() == Type::I32));
    function.objects.iter().any(|object| stated(object) && function[object.bag].constant().is_none())
        || multiplies_integers && evals().any(|eval| roundings(eval) > 0)
}

impl Tolerances {
    pub fn new(model: &Model, entry: usize, against: Against, flags: Overrides) -> Self {
        let function = &model.narrowed.functions[entry];
        let computed = function.bags.iter().filter(|bag| bag.constant().is_none()).map(|bag| bag.ty);
        let mut floats: Vec<Type> = computed.filter(|ty| ty.is_float()).collect();
        // A GPU's `tf32` has the digits of an `f16`.
        let factors = if model.module.spec.device() == Device::Cuda { Type::F16 } else { Type::Bf16 };
        let is_relaxed = stages::numerics(&model.options) == Numerics::Relaxed;
        floats.extend((is_relaxed && floats.contains(&Type::F32)).then_some(factors));
        floats.sort_unstable();
        floats.dedup();
        let mut sums = function.body.iter().flat_map(Instr::evals).flat_map(|eval| &eval.accumulators);
        let sums_floats = sums.any(|sum| sum.init.ty().is_float());
        let defines = against == Against::LitertReference || against == Against::Interpreter && !sums_floats;
        let same_integers = defines && stages::numerics(&model.options) == Numerics::Exact;
        let narrowing = stages::precision(&model.options).map(|(precision, bound)| match precision {
            Precision::F16 => bound.unwrap_or(default(Type::F16).0),
            Precision::Bf16 => bound.unwrap_or(default(Type::Bf16).0),
            _ => bound.unwrap_or(DRIFT),
        });
        let same_integers = same_integers && narrowing.is_none();
        Self { floats, quantised: is_quantised(function), same_integers, sums_floats, narrowing, flags }
    }

    fn usual(&self, ty: Type, quantised: bool, flags: Overrides) -> Tolerance {
        let exact = self.same_integers && flags.relative.or(flags.absolute).is_none();
        let flags = Overrides { steps: flags.steps.or(exact.then_some(0)), ..flags };
        by_type(ty, quantised, self.floats.iter().copied(), flags)
    }

    /// `step` is the real value of one step of a quantised output.
    pub fn output(&self, ty: Type, step: Option<f64>) -> Tolerance {
        let (mut flags, settled) = (self.flags, self.same_integers && (step.is_some() || !self.sums_floats));
        if let Some(relative) =
            self.narrowing.or(Some(DRIFT).filter(|_| self.quantised && !settled)).filter(|_| flags.relative.is_none())
        {
            (flags.relative, flags.absolute) = (Some(relative), flags.absolute.or(step));
        }
        self.usual(ty, step.is_some(), flags)
    }

    /// What the output would be judged by if the model did not drift, where its own tolerance allows for that by default.
    pub fn without_drift(&self, ty: Type, step: Option<f64>) -> Option<Tolerance> {
        let drifts = matches!(self.output(ty, step), Tolerance::Norm { relative: DRIFT, .. });
        (drifts && self.flags.relative.or(self.narrowing).is_none())
            .then(|| self.usual(ty, false, Overrides::default()))
    }

    /// Whether a layer of this type is counted in quantisation steps.
    pub fn in_steps(&self, ty: Type) -> bool {
        self.quantised && is_narrow(ty)
    }

    /// Whether the library's instructions are to compute what the reference does. A narrowed model's are not.
    pub fn judges_translation(&self) -> bool {
        self.narrowing.is_none()
    }

    /// Whether a right layer may be further from the reference's than one rounding puts it.
    pub fn may_drift(&self) -> bool {
        self.quantised && (!self.same_integers || self.sums_floats)
    }

    /// For a kernel against its own instructions.
    pub fn kernel(&self, ty: Type, instrs: &[Instr]) -> Tolerance {
        let evals: Vec<&Eval> = instrs.iter().flat_map(Instr::evals).collect();
        let earlier = evals.split_last().filter(|_| self.in_steps(ty)).map_or(&evals[..], |(_, earlier)| earlier);
        self.layer(ty, earlier.iter().any(|eval| roundings(eval) > 0).then_some(KERNEL_DRIFT))
    }

    /// For a node, which rounds this many times in turn, against the reference.
    pub fn node(&self, ty: Type, roundings: usize) -> Tolerance {
        if !self.judges_translation() {
            return Tolerance::Norm { relative: f64::MAX, absolute: f64::MAX };
        }
        self.layer(ty, (roundings > usize::from(self.in_steps(ty))).then_some(TRANSLATION_DRIFT))
    }

    /// Judges instructions against the nodes that the passes made them of.
    pub fn passes(&self, ty: Type, difference: Difference) -> Finding {
        let drift = Some(KERNEL_DRIFT).filter(|_| !self.layer(ty, None).allows(&difference));
        Finding { difference, tolerance: self.layer(ty, drift) }
    }

    /// `drift` is given for a layer that computes further with values that it has rounded.
    fn layer(&self, ty: Type, drift: Option<(f64, f64)>) -> Tolerance {
        let (flags, in_steps) = (self.flags, self.in_steps(ty));
        let stated = flags.relative.is_some() || in_steps && (flags.steps.is_some() || flags.absolute.is_some());
        match drift.filter(|_| self.may_drift() && !stated && !(self.same_integers && in_steps)) {
            Some((steps, _)) if in_steps => Tolerance::Norm { relative: 0.0, absolute: steps },
            Some((_, relative)) => Tolerance::Norm { relative, absolute: flags.absolute.unwrap_or(0.0) },
            None => self.usual(ty, in_steps, flags),
        }
    }
}

impl Model {
    /// Whether any entry rounds values that it computes to quantised ones.
    pub fn is_quantised(&self) -> bool {
        self.narrowed.functions.iter().any(is_quantised)
    }

    /// Whether the library is to give the very bits of LiteRT's reference kernels.
    pub(crate) fn follows_reference_kernels(&self) -> bool {
        let exact = stages::numerics(&self.options) == Numerics::Exact;
        exact && matches!(self.format, Format::Tflite) && self.is_quantised()
    }
}

#[cfg(test)]
mod tests {
    use coco::evaluate::Tensor;
    use compare::Scale;

    use super::*;

    fn difference(ty: Type, got: &[f64], expected: &[f64], scale: Scale) -> Difference {
        let tensor = |values: &[f64]| Tensor::from_f64(ty, &[values.len() as i64], values.iter().copied());
        Difference::between(&tensor(got), &tensor(expected), scale)
    }

    #[test]
    fn each_float_type_is_allowed_its_own_rounding() {
        let tolerance = |ty| by_type(ty, false, [].into_iter(), Overrides::default());
        let agree = |ty, got: f64| tolerance(ty).allows(&difference(ty, &[got], &[1.0], Scale::NONE));
        assert!(agree(Type::F16, 1.002) && !agree(Type::F32, 1.002));
        assert!(agree(Type::F32, 1.00001) && !agree(Type::F64, 1.00001));
    }

    #[test]
    fn quantised_values_are_judged_by_steps_unless_a_flag_gives_a_norm() {
        let found = difference(Type::U8, &[130.0, 200.0], &[128.0, 200.0], Scale { scale: 0.5, zero_point: 128.0 });
        assert_eq!((found.steps, found.largest_absolute), (Some(2), 1.0));
        let allows = |flags| by_type(Type::U8, true, [].into_iter(), flags).allows(&found);
        assert!(!allows(Overrides::default()));
        assert!(allows(Overrides { steps: Some(2), ..Overrides::default() }));
        assert!(allows(Overrides { relative: Some(0.03), ..Overrides::default() }));
        assert!(!allows(Overrides { relative: Some(0.02), ..Overrides::default() }));
    }
}
