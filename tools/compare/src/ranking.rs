//! Top-1 and top-5 agreement between two sets of scores.

/// How often two lists of scores rank their classes alike. Where the reference has a tie, either class counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ranking {
    pub rows: usize,
    /// The rows whose best class is the reference's.
    pub top_1: usize,
    /// The rows whose five best classes are the reference's, in any order.
    pub top_5: usize,
}

impl Ranking {
    /// Adds rows of `classes` scores each.
    pub fn add(&mut self, got: &[f64], expected: &[f64], classes: usize) {
        let best = |scores: &[f64]| {
            let mut order: Vec<usize> = (0..classes).collect();
            order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            order
        };
        for (got, expected) in got.chunks(classes).zip(expected.chunks(classes)) {
            let (ours, theirs) = (best(got), best(expected));
            let agree = |count: usize| {
                let least = expected[theirs[count - 1]];
                ours[..count].iter().all(|&class| !got[class].is_nan() && expected[class] >= least)
            };
            self.rows += 1;
            self.top_1 += usize::from(agree(1));
            self.top_5 += usize::from(agree(classes.min(5)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rankings_allow_ties_and_any_order_among_five() {
        let mut ranking = Ranking::default();
        ranking.add(&[5.0, 6.0, 4.0, 3.0, 2.0, 1.0], &[6.0, 5.0, 4.0, 3.0, 2.0, 1.0], 6);
        ranking.add(&[5.0, 6.0, 4.0, 3.0, 1.0, 2.0], &[6.0, 6.0, 4.0, 3.0, 2.0, 1.0], 6);
        assert_eq!(ranking, Ranking { rows: 2, top_1: 1, top_5: 1 });
    }
}
