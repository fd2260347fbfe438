//! Runs forms of a function on the user's samples, and measures how far their results are from its own.

use coco::evaluate::Tensor;
use coco::{Error, Function, Result};
use compare::{Difference, Ranking, Scale};
use modelc_runtime::{Port, Session};
use ops::metadata::{self, Metadata};
use remote::from_runtime;
use samples::array::{Array, steps, to_coco};
use samples::extents::Extents;
use samples::seeded::Seeds;
use samples::{listing, search};
use serde_json::{Value, json};

use super::Progress;
use crate::{Options, host};

/// The most samples that are used, and the most bytes of them, all of which are held in memory.
const MOST_SAMPLES: usize = 512;
const MOST_BYTES: usize = 2 << 30;

pub struct Bench<'a> {
    pub metadata: &'a Metadata,
    pub options: &'a Options,
}

pub struct Trial(Session);

pub struct Sample {
    pub inputs: Vec<Array>,
    /// What the model gives as it is, with what each output's integers stand for.
    expected: Vec<(Tensor, Scale)>,
}

impl Bench<'_> {
    pub fn build(&self, function: &Function) -> Result<Trial> {
        let options = Options::default().numerics(self.options.numerics).verify(self.options.verify);
        host::load(function, self.metadata, &options).map(Trial)
    }

    /// Reads the samples, evenly spread if there are too many, and runs the function on them.
    pub fn samples(&self, function: &Function, progress: Progress) -> Result<Vec<Sample>> {
        if self.options.calibration.is_empty() {
            return Ok(Vec::new());
        }
        let Trial(mut session) = self.build(function)?;
        let (entry, extents) = (session.library().entries()[0].clone(), Extents::bounded(&self.options.dims)?);
        let is_frame = |port: &Port| self.metadata.inputs.get(&port.name).is_some_and(|it| it.frame.is_some());
        let listed = listing::unstacked(&self.options.calibration, &entry.inputs, is_frame);
        let (listed, mut samples) = (listed.map_err(|error| error.within("--calibrate"))?, Vec::new());
        let (mut count, reader) = (listed.len().min(MOST_SAMPLES), host::reader(self.options.reading.clone()));
        while samples.len() < count {
            progress(&format!("reading sample {} of {count}", samples.len() + 1), samples.len() as f64 / count as f64);
            let files = &listed[samples.len() * listed.len() / count];
            if let Some((port, _)) = entry.inputs.iter().zip(files).find(|(_, file)| file.is_none()) {
                let advice = "give it some with NAME=PATH, or a value with --fix";
                return Err(Error::usage(format!("--calibrate has no samples of input `{}`; {advice}", port.name)));
            }
            session.reset().map_err(from_runtime)?;
            let run = search::run_sample(&mut session, 0, files, &extents, &reader, Seeds::default());
            let (inputs, outputs) = run.map_err(|error| error.within("--calibrate"))?;
            if samples.is_empty() {
                let bytes: usize = inputs.iter().chain(&outputs).map(|array| array.bytes.len()).sum();
                count = count.min((MOST_BYTES / bytes.max(1)).max(2));
            }
            let scales =
                outputs.iter().map(|it| steps(it.quantisation)).map(|(scale, zero_point)| Scale { scale, zero_point });
            samples.push(Sample { inputs, expected: to_coco(&outputs).into_iter().zip(scales).collect() });
        }
        Ok(samples)
    }
}

impl Trial {
    /// From the initial state.
    pub fn run(&mut self, inputs: &[Array]) -> Result<Vec<Tensor>> {
        self.0.reset().map_err(from_runtime)?;
        Ok(search::run_exactly(&mut self.0, 0, inputs)?.into_iter().map(Array::into_coco).collect())
    }

    /// Each output's greatest and mean error and, for scores, the share of the best classes that stay.
    pub fn describe(&mut self, samples: &[&Sample]) -> Result<Value> {
        let ports = self.0.library().entries()[0].outputs.clone();
        let mut found = vec![(0.0, 0.0, Ranking::default()); ports.len()];
        for sample in samples {
            let outputs = self.run(&sample.inputs)?;
            let each = outputs.iter().zip(&sample.expected).zip(errors(&outputs, sample));
            for (((got, (expected, _)), error), (most, sum, ranking)) in each.zip(&mut found) {
                (*most, *sum) = (error.max(*most), *sum + error);
                let classes = metadata::classes(&Vec::from_iter(got.shape.iter().map(|&extent| extent as usize)));
                if let Some(classes) = classes.filter(|&classes| classes > 1 && got.shape == expected.shape) {
                    ranking.add(&got.to_f64(), &expected.to_f64(), classes);
                }
            }
        }
        let output = |(port, (most, sum, ranking)): (&Port, (f64, f64, Ranking))| {
            let top_1 = (ranking.rows > 0).then(|| ranking.top_1 as f64 / ranking.rows as f64);
            json!({ "name": port.name, "error": most, "mean_error": sum / samples.len() as f64, "top_1": top_1 })
        };
        Ok(ports.iter().zip(found).map(output).collect())
    }
}

/// Each output's relative L2 error. It is infinite where the data has decided on another shape.
pub fn errors<'a>(outputs: &'a [Tensor], sample: &'a Sample) -> impl Iterator<Item = f64> + 'a {
    outputs.iter().zip(&sample.expected).map(|(got, (expected, scale))| match got.shape == expected.shape {
        true => Difference::between(got, expected, *scale).severity(),
        false => f64::INFINITY,
    })
}
