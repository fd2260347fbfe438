//! Chooses what each output and each layer of a model is judged by.

use coco::expr::Form;
use coco::spec::Device;
use coco::{Eval, Function, Instr, Op, Type};
use modelc_compiler::Numerics;
use modelc_compiler::stages::{self, Format};

use crate::measure::{Difference, Finding, Overrides, Tolerance};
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

#[derive(Clone)]
pub(crate) struct Tolerances {
    /// The float types that the model holds its results in.
    floats: Vec<Type>,
    /// Whether it rounds values that it computes to narrow integers.
    quantised: bool,
    /// Whether the reference is to round each of those as the library does.
    same_integers: bool,
    sums_floats: bool,
    flags: Overrides,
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
    let multiplies_integers = evals().any(|eval| eval.factors().is_some_and(|[a, _]| a.ty() == Type::I32));
    function.objects.iter().any(|object| stated(object) && function[object.bag].constant().is_none())
        || multiplies_integers && evals().any(|eval| roundings(eval) > 0)
}

impl Tolerances {
    pub fn new(model: &Model, entry: usize, against: Against, flags: Overrides) -> Self {
        let function = &model.functions()[entry];
        let computed = function.bags.iter().filter(|bag| bag.constant().is_none()).map(|bag| bag.ty);
        let mut floats: Vec<Type> = computed.filter(|ty| ty.is_float()).collect();
        // A `tf32` has the digits of an `f16`.
        let is_relaxed =
            stages::numerics(&model.options) == Numerics::Relaxed && model.module.spec.device() == Device::Cuda;
        floats.extend((is_relaxed && floats.contains(&Type::F32)).then_some(Type::F16));
        floats.sort_unstable();
        floats.dedup();
        let mut sums = function.body.iter().flat_map(Instr::evals).flat_map(|eval| &eval.accumulators);
        let sums_floats = sums.any(|sum| sum.init.ty().is_float());
        let defines = against == Against::LitertReference || against == Against::Interpreter && !sums_floats;
        let same_integers = defines && stages::numerics(&model.options) == Numerics::Exact;
        Self { floats, quantised: is_quantised(function), same_integers, sums_floats, flags }
    }

    fn usual(&self, ty: Type, quantised: bool, flags: Overrides) -> Tolerance {
        let exact = self.same_integers && flags.relative.or(flags.absolute).is_none();
        let flags = Overrides { steps: flags.steps.or(exact.then_some(0)), ..flags };
        Tolerance::new(ty, quantised, self.floats.iter().copied(), flags)
    }

    /// `step` is the real value of one step of a quantised output.
    pub fn output(&self, ty: Type, step: Option<f64>) -> Tolerance {
        let (mut flags, settled) = (self.flags, self.same_integers && (step.is_some() || !self.sums_floats));
        if self.quantised && !settled && flags.relative.is_none() {
            (flags.relative, flags.absolute) = (Some(DRIFT), flags.absolute.or(step));
        }
        self.usual(ty, step.is_some(), flags)
    }

    /// What the output would be judged by if the model did not drift, where its own tolerance allows for that by default.
    pub fn without_drift(&self, ty: Type, step: Option<f64>) -> Option<Tolerance> {
        let drifts = matches!(self.output(ty, step), Tolerance::Norm { relative: DRIFT, .. });
        (drifts && self.flags.relative.is_none()).then(|| self.usual(ty, false, Overrides::default()))
    }

    /// Whether a layer of this type is counted in quantisation steps.
    pub fn in_steps(&self, ty: Type) -> bool {
        self.quantised && is_narrow(ty)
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
        self.functions().iter().any(is_quantised)
    }

    /// Whether the library is to give the very bits of LiteRT's reference kernels.
    pub(crate) fn follows_reference_kernels(&self) -> bool {
        let exact = stages::numerics(&self.options) == Numerics::Exact;
        exact && matches!(self.format, Format::Tflite) && self.is_quantised()
    }
}
