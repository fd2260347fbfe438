//! Gathers how a library's outputs compare with a reference's, sample by sample, and comes to a verdict.

use std::collections::BTreeMap;

use coco::evaluate::Tensor;
use coco::{Error, Result, Type};
use compare::{Difference, Scale, Tolerance};
use modelc_runtime::{Entry, Port};

use crate::layers::{Examination, Layer};
use crate::python::Python;
use crate::reference::{Against, Reference};
use crate::show::Picture;
use crate::tolerance::{Overrides, Tolerances};
use crate::{Model, Probe};
use compare::Ranking;

pub struct Comparison<'a> {
    pub(crate) model: &'a Model,
    pub(crate) entries: &'a [Entry],
    pub(crate) reference: Reference<'a>,
    python: &'a Python,
    flags: Overrides,
    /// The outputs of all entries, in order.
    pub(crate) outputs: Vec<Output>,
    pub(crate) samples: Vec<Sample>,
    /// For each entry that has run, the sample to examine: the first that differs, or else the furthest off.
    chosen: BTreeMap<usize, usize>,
    /// For each entry that was examined.
    pub(crate) layers: Vec<Layers>,
    /// Whether outputs drift, and the layers that should have shown why could not be seen.
    pub(crate) unexplained: bool,
    /// What else the reader should know.
    pub notes: Vec<String>,
}

pub(crate) struct Sample {
    pub entry: usize,
    pub label: String,
    pub agrees: bool,
    /// Whether an output is past the tolerance of a float model, and agrees only by a quantised model's wider one.
    drifts: bool,
    severity: f64,
    /// The inputs and the library's outputs, while the layers may yet be examined on them.
    kept: Option<(Vec<Tensor>, Vec<Tensor>)>,
}

/// One output, over all the samples.
pub(crate) struct Output {
    pub entry: usize,
    pub name: String,
    pub scale: Scale,
    pub tolerance: Tolerance,
    without_drift: Option<Tolerance>,
    /// Over the samples in which the types and shapes agree.
    pub difference: Option<Difference>,
    pub ranking: Ranking,
    pub worst: Option<Worst>,
}

/// The sample in which an output is furthest from the reference.
pub(crate) struct Worst {
    pub sample: usize,
    pub agrees: bool,
    severity: f64,
    pub got: Tensor,
    pub expected: Tensor,
}

impl Worst {
    pub fn comparable(&self) -> bool {
        comparable(&self.got, &self.expected)
    }
}

fn comparable(got: &Tensor, expected: &Tensor) -> bool {
    (got.ty, &got.shape) == (expected.ty, &expected.shape)
}

pub(crate) struct Layers {
    pub entry: usize,
    pub sample: usize,
    pub against: Against,
    pub layers: Vec<Layer>,
}

impl Layers {
    pub fn culprit(&self) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.fault().is_some())
    }
}

impl<'a> Comparison<'a> {
    /// `entries` are the library's. With no reference named, it takes the default.
    pub fn new(
        model: &'a Model,
        entries: &'a [Entry],
        against: Option<Against>,
        python: &'a Python,
        flags: Overrides,
    ) -> Result<Self> {
        let (against, note) = against.map_or_else(|| Against::default_for(model, python), |against| (against, None));
        let mut outputs = Vec::new();
        for (number, (entry, function)) in entries.iter().zip(model.functions()).enumerate() {
            let tolerances = Tolerances::new(model, number, against, flags);
            let output =
                |(port, own): (&Port, &coco::Port)| Output::new(number, port, function[own.bag].ty, &tolerances);
            outputs.extend(entry.outputs.iter().zip(&function.outputs).map(output));
        }
        Ok(Self {
            model,
            entries,
            reference: Reference::open(against, model, python, &[])?,
            python,
            flags,
            outputs,
            samples: Vec::new(),
            chosen: BTreeMap::new(),
            layers: Vec::new(),
            unexplained: false,
            notes: note.into_iter().collect(),
        })
    }

    /// Runs the reference on the next sample, for which this entry of the library gave `results`.
    pub fn add(&mut self, entry: usize, label: String, inputs: Vec<Tensor>, results: Vec<Tensor>) -> Result<()> {
        let expected = self.reference.run(entry, &inputs)?.outputs;
        if expected.len() != results.len() {
            let (against, theirs, ours) = (self.reference.against, expected.len(), results.len());
            return Err(Error::machine(format!("the reference {against} gave {theirs} outputs, not {ours}")));
        }
        let number = self.samples.len();
        let mut sample = Sample { entry, label, agrees: true, drifts: false, severity: 0.0, kept: None };
        let outputs = self.outputs.iter_mut().filter(|output| output.entry == entry);
        for ((output, got), expected) in outputs.zip(&results).zip(expected) {
            sample.drifts |= output.drifts(got, &expected);
            let (agrees, severity) = output.add(number, got.clone(), expected);
            (sample.agrees, sample.severity) = (sample.agrees && agrees, sample.severity.max(severity));
        }
        // Where state is kept, the examined sample needs all those before it.
        let has_state = self.model.has_state();
        let earlier = self.chosen.get(&entry).map(|&earlier| &mut self.samples[earlier]);
        let is_worse = |earlier: &&mut Sample| earlier.agrees && (!sample.agrees || sample.severity > earlier.severity);
        let is_chosen = earlier.as_ref().is_none_or(is_worse);
        if is_chosen {
            earlier.into_iter().filter(|_| !has_state).for_each(|earlier| earlier.kept = None);
            self.chosen.insert(entry, number);
        }
        sample.kept = (is_chosen || has_state).then_some((inputs, results));
        self.samples.push(sample);
        Ok(())
    }

    /// Whether every output of every sample, and every layer that was examined, is within its tolerance.
    pub fn agrees(&self) -> bool {
        self.samples.iter().all(|sample| sample.agrees) && self.culprit().is_none() && !self.unexplained
    }

    /// There are none until [`Comparison::examine`] has run.
    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter().flat_map(|found| &found.layers)
    }

    /// The first layer whose own error is past its tolerance, after the layers that it is among.
    pub(crate) fn culprit(&self) -> Option<(&Layers, &Layer)> {
        self.layers.iter().find_map(|found| Some((found, found.culprit()?)))
    }

    /// Examines each entry's layers on its first sample that differs, or else on the one that is furthest off.
    pub fn examine(&mut self, probe: &Probe, threads: usize) -> Result<()> {
        let against = self.reference.against;
        match self.examine_against(against, probe, threads) {
            Err(error) if against != Against::Interpreter => {
                self.notes.push(format!("the layers are compared with interpreter, since {error}"));
                self.unexplained = self.drifts();
                self.examine_against(Against::Interpreter, probe, threads)
            }
            examined => examined,
        }
    }

    /// Records why the layers could not be examined.
    pub fn do_without_layers(&mut self, cause: &Error) {
        self.notes.push(format!("the layers could not be examined: {cause}"));
        self.unexplained = self.drifts();
    }

    fn drifts(&self) -> bool {
        self.samples.iter().any(|sample| sample.drifts)
    }

    fn examine_against(&mut self, against: Against, probe: &Probe, threads: usize) -> Result<()> {
        let mut examination = Examination::new(probe, self.model, against, self.python, threads, self.flags)?;
        let (mut found, mut same_bits, mut same_values) = (BTreeMap::<usize, Layers>::new(), true, true);
        let end = self.chosen.values().max().map_or(0, |last| last + 1);
        for (sample, &Sample { entry, ref kept, .. }) in self.samples[..end].iter().enumerate() {
            let Some((inputs, results)) = kept else { continue };
            let (layers, fresh) = examination.run(entry, inputs)?;
            let outputs = self.outputs.iter().filter(|output| output.entry == entry);
            same_bits &= fresh == *results;
            same_values &= !outputs.zip(results).zip(&fresh).any(|((output, got), fresh)| output.drifts(got, fresh));
            if found.get(&entry).is_none_or(|earlier| earlier.culprit().is_none()) {
                found.insert(entry, Layers { entry, sample, against, layers });
            }
            if found.len() == self.chosen.len() && found.values().any(|each| each.culprit().is_some()) {
                break;
            }
        }
        if !same_bits {
            let note = "the layers are those of a fresh build, whose outputs are not the library's; to examine the \
                        library, give the options that it was compiled with, to the modelc that compiled it";
            self.notes.push(note.into());
        }
        self.unexplained |= !same_values && self.drifts();
        self.layers = found.into_values().collect();
        Ok(())
    }
}

impl Output {
    fn new(entry: usize, port: &Port, ty: Type, tolerances: &Tolerances) -> Self {
        let scale =
            port.quantisation.map(|steps| Scale { scale: steps.scale.into(), zero_point: steps.zero_point.into() });
        let step = scale.map(|scale| scale.scale);
        Self {
            entry,
            name: port.name.clone(),
            scale: scale.unwrap_or(Scale::NONE),
            tolerance: tolerances.output(ty, step),
            without_drift: tolerances.without_drift(ty, step),
            difference: None,
            ranking: Ranking::default(),
            worst: None,
        }
    }

    /// Whether the two are too far apart for anything but a quantised model's wider tolerance.
    fn drifts(&self, got: &Tensor, expected: &Tensor) -> bool {
        let allows = |strict: Tolerance| strict.allows(&Difference::between(got, expected, self.scale));
        self.without_drift.is_some_and(|strict| !(comparable(got, expected) && allows(strict)))
    }

    /// Gives whether the two agree, and how far apart they are.
    fn add(&mut self, sample: usize, got: Tensor, expected: Tensor) -> (bool, f64) {
        let mut this = Worst { sample, agrees: false, severity: f64::INFINITY, got, expected };
        if this.comparable() {
            let difference = Difference::between(&this.got, &this.expected, self.scale);
            (this.agrees, this.severity) = (self.tolerance.allows(&difference), difference.severity());
            self.difference = Some(self.difference.as_ref().map_or(difference.clone(), |d| d.merge(&difference)));
            let scores = this.got.ty.is_float() || self.scale != Scale::NONE;
            if let Some(classes) = classes(&this.got.shape).filter(|_| scores) {
                let reals = |tensor: &Tensor| tensor.elements().map(|each| self.scale.real(each)).collect::<Vec<_>>();
                let (got, expected) = (reals(&this.got), reals(&this.expected));
                self.ranking.add(&got, &expected, classes);
            }
        }
        let (agrees, severity) = (this.agrees, this.severity);
        if self.worst.as_ref().is_none_or(|worst| (!worst.agrees, worst.severity) < (!agrees, severity)) {
            self.worst = Some(this);
        }
        (agrees, severity)
    }
}

/// The extent of the last axis that is longer than one, if a tensor of this shape may be rows of scores.
fn classes(shape: &[i64]) -> Option<usize> {
    let long: Vec<i64> = shape.iter().copied().filter(|&extent| extent != 1).collect();
    long.last().filter(|&&last| last > 1 && long.len() <= 3 && Picture::of(shape).is_none()).map(|&last| last as usize)
}
