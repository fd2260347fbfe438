//! `--max-error`: finds the layers to leave as they are.

use coco::{Function, Result, Type};
use precision::{Goal, Layer};
use samples::array::Array;

use super::Progress;
use super::trial::{Bench, Sample, errors};

/// The samples on which each layer is tried alone. More would rank the layers little better, and take longer.
const RANKING_SAMPLES: usize = 6;
/// What leaving any layer costs beside its shares of the weights and of the arithmetic: its operands are converted.
const LEAST_COST: f64 = 0.005;

pub struct Search<'a> {
    pub bench: &'a Bench<'a>,
    pub function: &'a Function,
    pub goal: Goal<'a>,
    pub bound: f64,
}

impl Search<'_> {
    /// Takes layers out until the bound holds on every sample, and gives those, the costliest first.
    pub fn leave<'a>(
        &self,
        layers: &mut Vec<&'a Layer>,
        samples: &[&Sample],
        progress: Progress,
    ) -> Result<Vec<&'a Layer>> {
        progress("trying all layers narrow", 0.0);
        if self.holds(layers, samples)? {
            return Ok(Vec::new());
        }
        let ranked = self.rank(layers, &samples[..samples.len().min(RANKING_SAMPLES)], progress)?;
        // With every layer left, the function is the one that gave the expected results.
        let (mut too_few, mut enough) = (0, ranked.len());
        while enough - too_few > 1 {
            let count = too_few.midpoint(enough);
            let done = 1.0 - 0.5 * ((enough - too_few) as f64).log(ranked.len() as f64);
            progress(&format!("trying {count} of {} layers wider", ranked.len()), done);
            *if self.holds(&ranked[count..], samples)? { &mut enough } else { &mut too_few } = count;
        }
        *layers = ranked[enough..].to_vec();
        Ok(ranked[..enough].to_vec())
    }

    fn holds(&self, layers: &[&Layer], samples: &[&Sample]) -> Result<bool> {
        let mut trial = self.bench.build(&precision::narrow(self.function, layers, self.goal))?;
        for sample in samples {
            if errors(&trial.run(&sample.inputs)?, sample).any(|error| error > self.bound) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// By the squared error that each causes alone, over the size and the time that it saves.
    fn rank<'a>(&self, layers: &[&'a Layer], samples: &[&Sample], progress: Progress) -> Result<Vec<&'a Layer>> {
        let mut trial = self.bench.build(&precision::with_switches(self.function, layers, self.goal))?;
        let weights: f64 = layers.iter().map(|layer| layer.elements() as f64).sum();
        let work: f64 = layers.iter().map(|layer| layer.multiply_adds).sum();
        let mut ranked = Vec::new();
        for (number, &layer) in layers.iter().enumerate() {
            progress(
                &format!("trying layer {} of {}", number + 1, layers.len()),
                0.5 * number as f64 / layers.len() as f64,
            );
            let bytes = (0..layers.len()).map(|other| u8::from(other == number)).collect();
            let switches = Array::new(Type::Bool, vec![layers.len()], bytes);
            let mut loss = 0.0;
            for sample in samples {
                let inputs = [std::slice::from_ref(&switches), &sample.inputs].concat();
                loss += errors(&trial.run(&inputs)?, sample).fold(0.0, f64::max).powi(2);
            }
            ranked.push((loss / (layer.elements() as f64 / weights + layer.multiply_adds / work + LEAST_COST), layer));
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(ranked.into_iter().map(|(_, layer)| layer).collect())
    }
}
