//! Finds each kernel's error, and tells its own from what it inherits.
//!
//! The evaluator runs each of the library's instructions twice: on the library's tensors, and on the reference's. After
//! each instruction, its two results are replaced by the library's and the reference's own, so an error shows as a
//! kernel's own only where it arises.

use std::collections::BTreeMap;

use coco::evaluate::Tensor;
use coco::{BagId, Function, Instr, Object, ObjectId, Result, Scalar, Type};
use compare::{Difference, Scale, Tolerance, element};
use modelc_runtime::Session;

use crate::module_stepper::ModuleStepper;
use crate::nodes::{Evidence, NodeChecker};
use crate::probe::{self, Probe};
use crate::python::Python;
use crate::reference::{Reference, Results};
use crate::tensors::{self, Named, zero_point};
use crate::tolerance::{Overrides, Tolerances};
use crate::{Against, Model};

/// One tensor that a kernel writes.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The source nodes that the kernel computes, each as `Operator name`.
    pub nodes: Vec<String>,
    /// The model's name for the tensor, if it is one of the model's and the reference has it.
    pub tensor: Option<String>,
    pub ty: Type,
    pub shape: Vec<i64>,
    /// The library against the reference.
    pub total: Difference,
    /// The library against its instruction, evaluated on the library's own inputs.
    pub kernel: Difference,
    /// The instruction, evaluated on the reference's inputs, against the reference's tensor. Where a quantised one may
    /// have drifted, it is the worst of its nodes and of what the passes made of them.
    pub translation: Option<Difference>,
    /// The instruction on the library's inputs against the instruction on the reference's.
    pub inherited: Difference,
    /// For the kernel.
    pub tolerance: Tolerance,
    pub translation_tolerance: Tolerance,
    /// Whether its elements are quantised, so that errors are counted in steps.
    pub in_steps: bool,
}

impl Layer {
    /// The relative L2 error that arises here.
    pub fn own(&self) -> f64 {
        self.translation.iter().map(Difference::severity).fold(self.kernel.severity(), f64::max)
    }

    /// What is at fault, if the layer's own error is past its tolerance.
    pub fn fault(&self) -> Option<Fault> {
        let mistranslated = self.translation.as_ref().is_some_and(|found| !self.translation_tolerance.allows(found));
        (!self.tolerance.allows(&self.kernel)).then_some(Fault::Kernel).or(mistranslated.then_some(Fault::Translation))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The machine code or its weights.
    Kernel,
    /// The importer, a pass or the reference.
    Translation,
}

/// What the layers of one entry are named and judged by.
struct Entry<'a> {
    /// The objects of each bag that stand for tensors of the model.
    named: Vec<Vec<(&'a str, ObjectId)>>,
    /// The type and the zero point that the model gives each quantised tensor. A pass may change both.
    stated: BTreeMap<&'a str, (Type, i128)>,
    tolerances: Tolerances,
}

impl<'a> Entry<'a> {
    fn new(function: &'a Function, imported: &'a Function, tolerances: Tolerances) -> Self {
        let stated =
            |object: &'a Object| Some((&*object.source.as_ref()?.name, (imported[object.bag].ty, zero_point(object)?)));
        Self {
            named: tensors::by_bag(function),
            stated: imported.objects.iter().filter_map(stated).collect(),
            tolerances,
        }
    }
}

/// The reference's tensors, during one run.
struct ReferenceTensors {
    /// Those that no kernel has completed yet.
    waiting: Named,
    /// Those that have replaced an instruction's result.
    written: Named,
    /// The instructions' results that are past the tolerance from the reference's tensor of the same name.
    suspects: Named,
}

/// The probe, the reference and two evaluators, which all run the same samples in the same order.
pub(crate) struct Examination<'a> {
    probe: &'a Probe,
    session: Session,
    reference: Reference<'a>,
    on_library: ModuleStepper<'a>,
    on_reference: ModuleStepper<'a>,
    nodes: NodeChecker<'a>,
    entries: Vec<Entry<'a>>,
}

impl<'a> Examination<'a> {
    pub fn new(
        probe: &'a Probe,
        model: &'a Model,
        against: Against,
        python: &Python,
        threads: usize,
        flags: Overrides,
    ) -> Result<Self> {
        let wanted: Vec<_> = model.functions().iter().map(tensors::names).collect();
        let reference = Reference::open(against, model, python, &wanted)?;
        let entry = |(number, (function, imported))| {
            Entry::new(function, imported, Tolerances::new(model, number, against, flags))
        };
        let entries = probe.functions.iter().zip(&probe.imported).enumerate().map(entry).collect();
        let (on_library, on_reference) = (ModuleStepper::new(&probe.functions), ModuleStepper::new(&probe.functions));
        Ok(Self {
            probe,
            session: probe.session(threads)?,
            reference,
            on_library,
            on_reference,
            nodes: NodeChecker::new(&probe.imported),
            entries,
        })
    }

    /// The layers, and the probe's values for the model's own outputs.
    pub fn run(&mut self, entry: usize, inputs: &[Tensor]) -> Result<(Vec<Layer>, Vec<Tensor>)> {
        let (function, segments) = (&self.probe.functions[entry], &self.probe.segments[entry]);
        let mut outputs = probe::run(&mut self.session, entry, inputs)?;
        let mut copies = outputs.split_off(function.outputs.len()).into_iter();
        let Results { outputs: theirs, tensors: mut expected } = self.reference.run(entry, inputs)?;
        expected.extend(theirs.into_iter().enumerate().map(|(position, each)| (tensors::output_name(position), each)));
        let mut seen = ReferenceTensors { waiting: expected.clone(), written: Named::new(), suspects: Named::new() };
        self.on_library.start(entry, inputs)?;
        self.on_reference.start(entry, inputs)?;
        let mut layers = Vec::new();
        for segment in segments {
            // A kernel answers only for the elements that it writes, or for all where they may be written again.
            let mut earlier = Vec::new();
            for &bag in &segment.bags {
                let fresh = function[bag].role.is_mutable() || segment.positions.len() > 1;
                earlier.push(if fresh { Vec::new() } else { self.on_library.bag(bag)?.1 });
            }
            let run = |stepper: &mut ModuleStepper| stepper.run(segment.positions.clone());
            let (first, second) = rayon::join(|| run(&mut self.on_library), || run(&mut self.on_reference));
            first.and(second)?;
            let instrs = &function.body[segment.positions.clone()];
            for ((&bag, copy), earlier) in segment.bags.iter().zip(&mut copies).zip(earlier) {
                layers.extend(self.layer(entry, bag, &copy, &earlier, &mut seen, instrs)?);
            }
        }
        let (ReferenceTensors { written, suspects, .. }, tolerances) = (&seen, &self.entries[entry].tolerances);
        if tolerances.may_drift() && tolerances.judges_translation() {
            let mut found =
                self.nodes.judge(&Evidence { entry, inputs, expected: &expected, written, suspects, tolerances })?;
            for layer in &mut layers {
                if let Some(finding) = layer.tensor.as_ref().and_then(|name| found.remove(name)) {
                    (layer.translation, layer.translation_tolerance) = (Some(finding.difference), finding.tolerance);
                }
            }
        }
        Ok((layers, outputs))
    }

    /// Measures a bag that has just been written, and overwrites the evaluators' copies of it with the library's and the
    /// reference's. A view of it that differs from the reference's is a further layer.
    fn layer(
        &mut self,
        entry: usize,
        bag: BagId,
        library: &Tensor,
        earlier: &[usize],
        seen: &mut ReferenceTensors,
        instrs: &[Instr],
    ) -> Result<Vec<Layer>> {
        let (ty, function, entry) = (library.ty, &self.probe.functions[entry], &self.entries[entry]);
        let (evaluated, mut written) = self.on_library.bag(bag)?;
        let (clean, _) = self.on_reference.bag(bag)?;
        written.retain(|number| earlier.binary_search(number).is_err());
        if written.is_empty() || evaluated.shape != library.shape {
            return Ok(Vec::new());
        }
        self.on_library.bytes_mut(bag)?.copy_from_slice(&library.data);
        let zero = entry.named[bag.0].iter().find_map(|&(_, object)| zero_point(&function[object]));
        let scale = Scale { zero_point: zero.unwrap_or(0) as f64, ..Scale::NONE };
        let over = |got: &Tensor, expected: &Tensor| match got.shape == expected.shape {
            true => Difference::of(written.iter().map(|&n| (element(got, n), element(expected, n))), scale),
            // The data decides this shape, and the two sides have come to different ones.
            false => Difference { elements: written.len(), misplaced: written.len(), ..Difference::default() },
        };
        let mut nodes: Vec<String> = Vec::new();
        for node in instrs.iter().flat_map(|instr| &instr.nodes) {
            nodes.extend((!nodes.contains(node)).then(|| node.clone()));
        }
        let (tolerance, translation_tolerance) = (entry.tolerances.kernel(ty, instrs), entry.tolerances.node(ty, 0));
        let unnamed = Layer {
            nodes,
            tensor: None,
            ty,
            shape: library.shape.clone(),
            total: over(library, &clean),
            kernel: over(library, &evaluated),
            translation: None,
            inherited: over(&evaluated, &clean),
            tolerance,
            translation_tolerance,
            in_steps: entry.tolerances.in_steps(ty),
        };
        // A kernel that reads its own result has used its own rounding of it, so later ones must be given the same.
        let reads_own_result = instrs.iter().any(|instr| instr.reads(function).contains(&bag));
        let is_replaced = !(reads_own_result && entry.tolerances.may_drift());
        // The tensors that this kernel completes. The first is the one that it computes, and the rest are views.
        let mut complete = Vec::new();
        for &(name, object) in entry.named[bag.0].iter().filter(|(name, _)| seen.waiting.contains_key(*name)) {
            complete.extend(self.on_reference.object(object)?.map(|found| (name, object, found)));
        }
        let mut layers = Vec::new();
        for (name, object, (shape, numbers)) in complete {
            let stated = entry.stated.get(name).zip(zero_point(&function[object]));
            let (stated, shift) = stated.map_or((ty, 0), |(&(stated, old), new)| (stated, new - old));
            let is_alike = |tensor: &Tensor| tensors::is_alike(tensor, stated, &shape) && clean.shape == library.shape;
            let Some(tensor) = seen.waiting.remove(name).filter(is_alike) else { continue };
            let theirs = tensors::with_shifted_zero(&tensor, ty, shift);
            let gather = |bag: &[u8]| {
                tensors::collect(ty, shape.clone(), numbers.iter().map(|&n| Scalar::read(ty, &bag[n * ty.bytes()..])))
            };
            let ours = gather(self.on_reference.bytes_mut(bag)?);
            let translation = Difference::between(&ours, &theirs, scale);
            let is_suspect = !translation_tolerance.allows(&translation);
            seen.suspects.extend(is_suspect.then(|| (name.into(), tensors::with_shifted_zero(&ours, stated, -shift))));
            if layers.is_empty() || is_suspect {
                let total = Difference::between(&gather(&library.data), &theirs, scale);
                layers.push(Layer {
                    tensor: Some(name.into()),
                    shape,
                    total,
                    translation: Some(translation),
                    ..unnamed.clone()
                });
            }
            if is_replaced {
                tensors::scatter(&theirs, &numbers, self.on_reference.bytes_mut(bag)?);
                seen.written.insert(name.into(), tensor);
            }
        }
        Ok(if layers.is_empty() { vec![unnamed] } else { layers })
    }
}
