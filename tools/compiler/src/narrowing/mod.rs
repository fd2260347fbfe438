//! `--weights`, `--quantise` and `--max-error`: narrows a module's layers, by what its runs on the samples show.

mod search;
mod trial;

use coco::{Error, Function, Module, Result};
use ops::metadata::Metadata;
use phase::Manager;
use precision::{Format, Goal, Histogram, Layer, Steps, Survey};
use rayon::prelude::*;
use serde_json::{Value, json};

use self::trial::{Bench, Sample};
use crate::{Options, Precision, pipeline};

/// One sample in so many is kept out of calibration.
const HELD_OUT: usize = 4;

/// Says what is going on, and the share of the work that is done.
pub(crate) type Progress<'a> = &'a (dyn Fn(&str, f64) + Sync);

/// Succeeds if the flags make sense together.
pub(crate) fn check(options: &Options) -> Result<()> {
    let (calibrates, narrows) = (!options.calibration.is_empty(), options.narrows());
    Err(Error::usage(match (options.quantise, options.max_error) {
        (Some(Precision::F16 | Precision::Bf16 | Precision::Int4), _) => {
            "--quantise takes int8; the others are for --weights"
        }
        (Some(_), _) if options.weights.is_some() => {
            "--quantise stores the weights in 8 bits, so it takes no --weights"
        }
        (Some(_), _) if !calibrates => "--quantise needs samples of the model's inputs; give --calibrate PATH",
        _ if !narrows && (calibrates || options.max_error.is_some()) => {
            "--calibrate and --max-error need --quantise or --weights"
        }
        (_, Some(_)) if !calibrates => "--max-error needs samples to measure on; give --calibrate PATH",
        (_, Some(bound)) if bound.is_nan() || bound < 0.0 => "--max-error takes a number from zero up",
        _ => return Ok(()),
    }))
}

/// Gives the `precision` of the details.
pub(crate) fn narrow(module: &mut Module, metadata: &Metadata, options: &Options, progress: Progress) -> Result<Value> {
    let Some(precision) = options.quantise.or(options.weights) else { return Ok(Value::Null) };
    let format = match precision {
        Precision::F16 => Format::F16,
        Precision::Bf16 => Format::Bf16,
        Precision::Int8 => Format::Int8,
        Precision::Int4 => Format::Int4,
    };
    progress("finding the layers", 0.0);
    Manager::new(&pipeline::registry(options.numerics), pipeline::whole_layers()?)
        .verify(options.verify)
        .run(module)?;
    let (main, others) = module.functions.split_first_mut().ok_or_else(|| Error::bug("there is no entry"))?;
    let (bench, layers) = (Bench { metadata, options }, precision::layers(main));
    let samples = bench.samples(main, &|stage, done| progress(stage, 0.2 * done))?;
    let is_held_out = |number: usize| match options.quantise {
        Some(_) => number > 0 && (samples.len() - 1 - number).is_multiple_of(HELD_OUT),
        None => true,
    };
    let [held_out, calibrating] = [true, false]
        .map(|side| Vec::from_iter((0..samples.len()).filter(|&n| is_held_out(n) == side).map(|n| &samples[n])));
    if held_out.is_empty() && options.max_error.is_some() {
        return Err(Error::usage("--max-error keeps some samples out of calibration, so it needs more than one"));
    }
    let steps = calibrate(&bench, main, &layers, &calibrating, &|stage, done| progress(stage, 0.2 + 0.3 * done))?;
    let short_sums = pipeline::has_short_sums(options)?;
    let goal =
        if options.quantise.is_some() { Goal::Integers { steps: &steps, short_sums } } else { Goal::Weights(format) };
    let mut layers: Vec<&Layer> = layers.iter().filter(|layer| goal.applies_to(layer)).collect();
    let mut left = Vec::new();
    if let Some(bound) = options.max_error {
        let search = search::Search { bench: &bench, function: main, goal, bound };
        let all = [&held_out[..], &calibrating].concat();
        left = search.leave(&mut layers, &all, &|stage, done| progress(stage, 0.5 + 0.45 * done))?;
    }
    *main = precision::narrow(main, &layers, goal);
    let mut count = layers.len();
    // No sample shows what the other entries lose.
    for function in others.iter_mut().filter(|_| options.max_error.is_none()) {
        let (goal, layers) = (Goal::Weights(format), precision::layers(function));
        let layers: Vec<&Layer> = layers.iter().filter(|layer| goal.applies_to(layer)).collect();
        (*function, count) = (precision::narrow(function, &layers, goal), count + layers.len());
    }
    let mut report = json!({
        if options.quantise.is_some() { "quantise" } else { "weights" }: precision.to_string(),
        "layers": count,
        "left_wider": Value::from_iter(left.iter().map(|layer| &layer.name[..])),
    });
    if !samples.is_empty() {
        progress("measuring the error", 0.95);
        let measured = if held_out.is_empty() { &calibrating } else { &held_out };
        (report["calibration_samples"], report["held_out_samples"]) = (calibrating.len().into(), held_out.len().into());
        report["outputs"] = bench.build(main)?.describe(measured)?;
    }
    Ok(report)
}

/// The steps of every tensor that a layer could multiply as integers. There are none without samples.
fn calibrate(
    bench: &Bench,
    function: &Function,
    layers: &[Layer],
    samples: &[&Sample],
    progress: Progress,
) -> Result<Vec<Steps>> {
    let operands = precision::operands(function, layers);
    if samples.is_empty() || operands.is_empty() {
        return Ok(Vec::new());
    }
    let mut trial = bench.build(&precision::showing(function, &operands))?;
    let mut run = |pass: usize, number: usize| {
        let done = (pass * samples.len() + number) as f64 / (2 * samples.len()) as f64;
        progress(&format!("calibrating, pass {} of 2: sample {} of {}", pass + 1, number + 1, samples.len()), done);
        trial.run(&samples[number].inputs)
    };
    let mut surveys: Vec<Survey> = operands.into_iter().map(Survey::new).collect();
    for number in 0..samples.len() {
        surveys.par_iter_mut().zip(run(0, number)?).for_each(|(survey, tensor)| survey.add(&tensor));
    }
    let mut histograms: Vec<Histogram> = surveys.into_iter().map(Survey::finish).collect();
    for number in 0..samples.len() {
        histograms.par_iter_mut().zip(run(1, number)?).for_each(|(histogram, tensor)| histogram.add(number, &tensor));
    }
    Ok(histograms.into_par_iter().map(Histogram::finish).collect())
}
