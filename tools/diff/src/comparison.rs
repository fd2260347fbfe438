//! Gathers how a library's outputs compare with a reference's, sample by sample, and comes to a verdict.

use coco::evaluate::Tensor;
use coco::{Error, Result};
use modelc_runtime::Port;

use crate::layers::{self, Examination, Layer};
use crate::measure::{Difference, Overrides, Ranking, Scale, Tolerance};
use crate::python::Python;
use crate::reference::{Against, Reference};
use crate::show::Picture;
use crate::tolerance::Tolerances;
use crate::{Model, Probe};

pub struct Comparison<'a> {
    pub(crate) model: &'a Model,
    pub(crate) reference: Reference<'a>,
    python: &'a Python,
    flags: Overrides,
    pub(crate) outputs: Vec<Output>,
    pub(crate) samples: Vec<Sample>,
    pub(crate) layers: Option<Layers>,
    /// What else the reader should know.
    pub notes: Vec<String>,
}

pub(crate) struct Sample {
    pub label: String,
    pub agrees: bool,
    /// The inputs and the library's outputs, while the layers may yet be examined on them.
    kept: Option<(Vec<Tensor>, Vec<Tensor>)>,
}

/// One output, over all the samples.
pub(crate) struct Output {
    pub name: String,
    pub scale: Scale,
    pub tolerance: Tolerance,
    /// Over the samples in which the types and shapes agree.
    pub difference: Option<Difference>,
    pub ranking: Ranking,
    pub worst: Option<Worst>,
}

/// The sample in which an output is furthest from the reference.
pub(crate) struct Worst {
    pub sample: usize,
    pub agrees: bool,
    badness: f64,
    pub got: Tensor,
    pub expected: Tensor,
}

impl Worst {
    pub fn comparable(&self) -> bool {
        (self.got.ty, &self.got.shape) == (self.expected.ty, &self.expected.shape)
    }
}

pub(crate) struct Layers {
    pub sample: usize,
    pub against: Against,
    pub layers: Vec<Layer>,
}

impl<'a> Comparison<'a> {
    /// `ports` are the library's outputs. With no reference named, it takes the default.
    pub fn new(
        model: &'a Model,
        ports: &[Port],
        against: Option<Against>,
        python: &'a Python,
        flags: Overrides,
    ) -> Result<Self> {
        let (against, note) = against.map_or_else(|| Against::default_for(model, python), |against| (against, None));
        let (function, tolerances) = (model.function(), Tolerances::new(model, against, flags));
        let output = |(port, own): (&Port, &coco::Port)| Output {
            name: port.name.clone(),
            scale: port
                .quantisation
                .map_or(Scale::NONE, |steps| Scale { scale: steps.scale.into(), zero_point: steps.zero_point.into() }),
            tolerance: tolerances.output(function[own.bag].ty, port.quantisation.map(|steps| steps.scale.into())),
            difference: None,
            ranking: Ranking::default(),
            worst: None,
        };
        let outputs = ports.iter().zip(&function.outputs).map(output).collect();
        let reference = Reference::open(against, model, python, &[])?;
        let notes = note.into_iter().collect();
        Ok(Self { model, reference, python, flags, outputs, samples: Vec::new(), layers: None, notes })
    }

    /// Runs the reference on the next sample, for which the library gave `results`.
    pub fn add(&mut self, label: String, inputs: Vec<Tensor>, results: Vec<Tensor>) -> Result<()> {
        let expected = self.reference.run(&inputs)?.outputs;
        if expected.len() != results.len() {
            let (against, theirs, ours) = (self.reference.against, expected.len(), results.len());
            return Err(Error::machine(format!("the reference {against} gave {theirs} outputs, not {ours}")));
        }
        let (sample, mut agrees) = (self.samples.len(), true);
        for ((output, got), expected) in self.outputs.iter_mut().zip(&results).zip(expected) {
            agrees &= output.add(sample, got.clone(), expected);
        }
        // The layers are examined on the first sample that differs, after those before it where state is kept.
        let needed = self.agrees() && (sample == 0 || !agrees || self.model.has_state());
        self.samples.push(Sample { label, agrees, kept: needed.then_some((inputs, results)) });
        Ok(())
    }

    /// Whether every output of every sample, and every layer that was examined, is within its tolerance.
    pub fn agrees(&self) -> bool {
        self.samples.iter().all(|sample| sample.agrees) && self.culprit().is_none()
    }

    /// Empty until [`Comparison::examine`] has run.
    pub fn layers(&self) -> &[Layer] {
        self.layers.as_ref().map_or(&[], |layers| &layers.layers)
    }

    /// The first layer whose own error is past its tolerance.
    pub fn culprit(&self) -> Option<&Layer> {
        self.layers().iter().find(|layer| layer.fault().is_some())
    }

    /// Examines the layers on the first sample that differs, or else on the first.
    pub fn examine(&mut self, probe: &Probe, threads: usize) -> Result<()> {
        let against = self.reference.against;
        let (layers, faithful) = match self.examine_against(against, probe, threads) {
            Err(error) if against != Against::Interpreter => {
                self.notes.push(format!("the layers are compared with interpreter, since {error}"));
                self.examine_against(Against::Interpreter, probe, threads)?
            }
            found => found?,
        };
        if !faithful {
            let note = "the layers are those of a fresh build, whose outputs are not the library's; to examine the \
                        library, give the options that it was compiled with, to the modelc that compiled it";
            self.notes.push(note.into());
        }
        self.layers = Some(layers);
        Ok(())
    }

    /// Also gives whether the probe's outputs are the library's, bit for bit.
    fn examine_against(&self, against: Against, probe: &Probe, threads: usize) -> Result<(Layers, bool)> {
        let last = self.samples.iter().position(|sample| !sample.agrees).unwrap_or(0);
        let first = if self.model.has_state() { 0 } else { last };
        let reference =
            Reference::open(against, self.model, self.python, &layers::tensor_names(self.model.function()))?;
        let tolerances = Tolerances::new(self.model, against, self.flags);
        let mut examination = Examination::new(probe, self.model.function(), reference, threads, tolerances)?;
        let (mut found, mut faithful) = (Layers { sample: first, against, layers: Vec::new() }, true);
        for (sample, kept) in self.samples.iter().map(|sample| &sample.kept).enumerate().take(last + 1).skip(first) {
            let (inputs, results) = kept.as_ref().ok_or_else(|| Error::bug("a sample was not kept"))?;
            let (layers, outputs) = examination.run(inputs)?;
            (found, faithful) = (Layers { sample, against, layers }, faithful && outputs == *results);
            if found.layers.iter().any(|layer| layer.fault().is_some()) {
                break;
            }
        }
        Ok((found, faithful))
    }
}

impl Output {
    /// Gives whether the two agree.
    fn add(&mut self, sample: usize, got: Tensor, expected: Tensor) -> bool {
        let mut this = Worst { sample, agrees: false, badness: f64::INFINITY, got, expected };
        if this.comparable() {
            let difference = Difference::between(&this.got, &this.expected, self.scale);
            (this.agrees, this.badness) = (self.tolerance.allows(&difference), difference.badness());
            self.difference = Some(self.difference.as_ref().map_or(difference.clone(), |d| d.merge(&difference)));
            let scores = this.got.ty.is_float() || self.scale != Scale::NONE;
            if let Some(classes) = classes(&this.got.shape).filter(|_| scores) {
                let reals = |tensor: &Tensor| tensor.elements().map(|each| self.scale.real(each)).collect::<Vec<_>>();
                let (got, expected) = (reals(&this.got), reals(&this.expected));
                self.ranking.add(&got, &expected, classes);
            }
        }
        let agrees = this.agrees;
        if self.worst.as_ref().is_none_or(|worst| (!worst.agrees, worst.badness) < (!agrees, this.badness)) {
            self.worst = Some(this);
        }
        agrees
    }
}

/// The extent of the last axis that is longer than one, if a tensor of this shape may be rows of scores.
fn classes(shape: &[i64]) -> Option<usize> {
    let long: Vec<i64> = shape.iter().copied().filter(|&extent| extent != 1).collect();
    long.last().filter(|&&last| last > 1 && long.len() <= 3 && Picture::of(shape).is_none()).map(|&last| last as usize)
}
