//! Chooses a token from its logits.

use coco::{Error, Result};
use fastrand::Rng;

/// A token this far below the likeliest, in units of the temperature, has a chance of under 10⁻¹³.
const HOPELESS: f64 = 30.0;

#[derive(Clone, Copy)]
pub struct Sampling {
    /// 0 takes the likeliest token.
    pub temperature: f64,
    /// Draws from so many of the likeliest, or with 0 from all.
    pub top_k: usize,
    /// Of those, draws from the fewest that together have this chance.
    pub top_p: f64,
    pub seed: Option<u64>,
}

impl Sampling {
    pub(crate) fn random(&self) -> Rng {
        self.seed.map_or_else(Rng::new, Rng::with_seed)
    }

    pub(crate) fn choose(&self, logits: &[f32], random: &mut Rng) -> Result<u32> {
        let top = logits.iter().fold(f32::NEG_INFINITY, |top, &logit| top.max(logit));
        if !top.is_finite() || logits.iter().any(|logit| logit.is_nan()) {
            return Err(Error::invalid("the model's logits are not finite"));
        }
        let least = (f64::from(top) - HOPELESS * self.temperature) as f32;
        let mut tokens: Vec<(u32, f32)> =
            (0..).zip(logits.iter().copied()).filter(|(_, logit)| *logit >= least).collect();
        if self.temperature == 0.0 {
            return Ok(tokens[0].0);
        }
        let order = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if (1..tokens.len()).contains(&self.top_k) {
            tokens.select_nth_unstable_by(self.top_k, order);
            tokens.truncate(self.top_k);
        }
        if self.top_p < 1.0 {
            tokens.sort_unstable_by(order);
        }
        let add = |sum: &mut f64, (_, logit): &(u32, f32)| {
            *sum += (f64::from(logit - top) / self.temperature).exp();
            Some(*sum)
        };
        let sums: Vec<f64> = tokens.iter().scan(0.0, add).collect();
        let reaching = |chance: f64| sums.partition_point(|&sum| sum < chance).min(sums.len() - 1);
        let kept = sums[reaching(self.top_p * sums[sums.len() - 1])];
        Ok(tokens[reaching(random.f64() * kept)].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_drawn_as_often_as_their_chances_say() {
        let logits = [0.1_f32, 0.4, 0.2, 0.3, 0.0].map(f32::ln);
        for (temperature, top_k, top_p, chances) in [
            (0.0, 0, 1.0, [0.0, 1.0, 0.0, 0.0, 0.0]),
            (1.0, 0, 1.0, [0.1, 0.4, 0.2, 0.3, 0.0]),
            (0.5, 0, 1.0, [1.0, 16.0, 4.0, 9.0, 0.0]),
            (1.0, 3, 1.0, [0.0, 0.4, 0.2, 0.3, 0.0]),
            (1.0, 0, 0.6, [0.0, 0.4, 0.0, 0.3, 0.0]),
            (1.0, 2, 0.5, [0.0, 1.0, 0.0, 0.0, 0.0]),
        ] {
            let sampling = Sampling { temperature, top_k, top_p, seed: Some(1) };
            let (mut random, mut shares) = (sampling.random(), [0.0; 5]);
            (0..10_000).for_each(|_| shares[sampling.choose(&logits, &mut random).unwrap() as usize] += 1e-4);
            let is_near = |(share, chance): (&f64, f64)| (share - chance / chances.iter().sum::<f64>()).abs() < 0.02;
            assert!(shares.iter().zip(chances).all(is_near), "{shares:?} for {chances:?}");
        }
    }
}
