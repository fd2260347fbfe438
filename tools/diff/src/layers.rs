//! Finds each kernel's error, and tells its own from what it inherits.
//!
//! The evaluator runs each of the library's instructions twice: on the library's tensors, and on the reference's. After
//! each instruction the results are put right again, so an error shows as a kernel's own only where it arises.

use std::collections::BTreeMap;

use coco::evaluate::{Stepper, Tensor};
use coco::{BagId, Function, Instr, Object, ObjectId, Result, Role, Scalar, Type};
use modelc_runtime::Session;

use crate::measure::{Difference, Scale, Tolerance, element};
use crate::probe::{self, Probe};
use crate::reference::Reference;
use crate::tolerance::Tolerances;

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
    /// The instruction, evaluated on the reference's inputs, against the reference's tensor.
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
        self.translation.iter().map(Difference::badness).fold(self.kernel.badness(), f64::max)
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

/// The sorted names of the model's computed tensors, but for names that several have.
pub(crate) fn tensor_names(imported: &Function) -> Vec<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for object in imported.objects.iter().filter(|object| imported[object.bag].role == Role::Temporary) {
        object.source.iter().for_each(|source| *counts.entry(&source.name).or_default() += 1);
    }
    counts.into_iter().filter(|&(name, count)| count == 1 && !name.is_empty()).map(|(name, _)| name.into()).collect()
}

/// The first zero point of a quantised tensor.
fn zero_point(object: &Object) -> Option<i128> {
    object.source.as_ref()?.quantisation.as_ref()?.zero_points.first().map(|&zero| zero.into())
}

/// Sessions that run the same samples in the same order.
pub(crate) struct Examination<'a> {
    probe: &'a Probe,
    session: Session,
    reference: Reference<'a>,
    on_library: Stepper<'a>,
    on_reference: Stepper<'a>,
    /// The objects of each bag that stand for tensors of the model.
    named: Vec<Vec<(&'a str, ObjectId)>>,
    /// The type and the zero point that the model gives each quantised tensor. A pass may change both.
    stated: BTreeMap<&'a str, (Type, i128)>,
    tolerances: Tolerances,
}

impl<'a> Examination<'a> {
    pub fn new(
        probe: &'a Probe,
        imported: &'a Function,
        reference: Reference<'a>,
        threads: usize,
        tolerances: Tolerances,
    ) -> Result<Self> {
        let function = &probe.function;
        let mut named = vec![Vec::new(); function.bags.len()];
        for id in function.object_ids().filter(|&id| !function.bag_of(id).role.is_mutable()) {
            named[function[id].bag.0].extend(function[id].source.as_ref().map(|source| (source.name.as_str(), id)));
        }
        let (on_library, on_reference) = (Stepper::new(function), Stepper::new(function));
        let session = probe.session(threads)?;
        let stated =
            |object: &'a Object| Some((&*object.source.as_ref()?.name, (imported[object.bag].ty, zero_point(object)?)));
        let stated = imported.objects.iter().filter_map(stated).collect();
        Ok(Self { probe, session, reference, on_library, on_reference, named, stated, tolerances })
    }

    /// The layers, and the outputs of the build that shows them.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<(Vec<Layer>, Vec<Tensor>)> {
        let Probe { function, stretches, .. } = self.probe;
        let mut outputs = probe::run(&mut self.session, inputs)?;
        let mut copies = outputs.split_off(function.outputs.len()).into_iter();
        let mut expected = self.reference.run(inputs)?.tensors;
        self.on_library.start(inputs)?;
        self.on_reference.start(inputs)?;
        let mut layers = Vec::new();
        for stretch in stretches {
            // A kernel answers only for the elements that it writes, or for all where they may be written again.
            let mut earlier = Vec::new();
            for &bag in &stretch.bags {
                let fresh = function[bag].role.is_mutable() || stretch.positions.len() > 1;
                earlier.push(if fresh { Vec::new() } else { self.on_library.bag(bag)?.1 });
            }
            self.on_library.run(stretch.positions.clone())?;
            self.on_reference.run(stretch.positions.clone())?;
            let instrs = &function.body[stretch.positions.clone()];
            for ((&bag, copy), earlier) in stretch.bags.iter().zip(&mut copies).zip(earlier) {
                layers.extend(self.layer(bag, &copy, &earlier, &mut expected, instrs)?);
            }
        }
        Ok((layers, outputs))
    }

    /// Measures a bag that has just been written, and puts both evaluators' copies of it right.
    fn layer(
        &mut self,
        bag: BagId,
        library: &Tensor,
        earlier: &[usize],
        expected: &mut BTreeMap<String, Tensor>,
        instrs: &[Instr],
    ) -> Result<Option<Layer>> {
        let (ty, function) = (library.ty, &self.probe.function);
        let (evaluated, mut written) = self.on_library.bag(bag)?;
        let (clean, _) = self.on_reference.bag(bag)?;
        written.retain(|number| earlier.binary_search(number).is_err());
        if written.is_empty() || evaluated.shape != library.shape {
            return Ok(None);
        }
        self.on_library.bytes_mut(bag)?.copy_from_slice(&library.data);
        let zero = self.named[bag.0].iter().find_map(|&(_, object)| zero_point(&function[object]));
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
        let [tolerance, translation_tolerance] = self.tolerances.layer(ty, instrs);
        let mut layer = Layer {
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
            in_steps: self.tolerances.in_steps(ty),
        };
        // The tensors that this kernel completes. The first is the one that it computes, and the rest are views.
        let mut complete = Vec::new();
        for &(name, object) in self.named[bag.0].iter().filter(|(name, _)| expected.contains_key(*name)) {
            complete.extend(self.on_reference.object(object)?.map(|found| (name, object, found)));
        }
        for (name, object, (shape, numbers)) in complete {
            let moved = self.stated.get(name).zip(zero_point(&function[object]));
            let (stated, shift) = moved.map_or((ty, 0), |(&(stated, old), new)| (stated, new - old));
            let alike = |tensor: &Tensor| {
                tensor.shape == shape && (tensor.ty == stated || tensor.ty.is_float() && ty.is_float())
            };
            let Some(tensor) = expected.remove(name).filter(|tensor| alike(tensor) && clean.shape == library.shape)
            else {
                continue;
            };
            let theirs = |n: usize| match shift {
                0 => element(&tensor, n).cast(ty),
                _ => Scalar::from_int(ty, element(&tensor, n).to_int() + shift),
            };
            if layer.tensor.is_none() {
                let against = |ours: &Tensor| {
                    let pair =
                        |(n, &number): (usize, &usize)| -> (Scalar, Scalar) { (element(ours, number), theirs(n)) };
                    Difference::of(numbers.iter().enumerate().map(pair), scale)
                };
                (layer.total, layer.translation) = (against(library), Some(against(&clean)));
                (layer.tensor, layer.shape) = (Some(name.into()), shape);
            }
            let bytes = self.on_reference.bytes_mut(bag)?;
            for (n, number) in numbers.into_iter().enumerate() {
                theirs(n).write(&mut bytes[number * ty.bytes()..][..ty.bytes()]);
            }
        }
        Ok(Some(layer))
    }
}
