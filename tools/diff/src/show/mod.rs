//! Shows a comparison as text, as JSON or as a page. This file has the words and tables that they share.

mod chart;
mod json;
mod page;
mod picture;
mod text;

use coco::Type;
use compare::{Difference, Tolerance, distance, element};
pub(crate) use picture::Picture;

use crate::Comparison;
use crate::comparison::{Output, Worst};
use crate::layers::{Fault, Layer};

/// How many of an output's worst elements are shown.
const WORST_ELEMENTS: usize = 10;

fn number(value: f64) -> String {
    if value == 0.0 { "0".into() } else { format!("{value:.1e}") }
}

fn typed(ty: Type, shape: &[i64]) -> String {
    format!("{ty}{shape:?}")
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn tolerance(tolerance: Tolerance) -> String {
    match tolerance {
        Tolerance::Norm { relative, absolute } => format!("{relative:e} relative + {absolute:e} absolute"),
        Tolerance::Steps(steps) => counted(steps as usize, "step"),
    }
}

/// An element that differs.
struct Element {
    index: Vec<i64>,
    got: f64,
    expected: f64,
}

impl Output {
    /// Its figures, each with its label.
    fn figures(&self) -> Vec<(&'static str, String)> {
        let mut figures = Vec::new();
        if let Some(worst) = self.worst.as_ref().filter(|worst| !worst.comparable()) {
            figures.push(("the reference gives", typed(worst.expected.ty, &worst.expected.shape)));
        }
        let Some(found): Option<&Difference> = self.difference.as_ref() else { return figures };
        figures.extend([
            ("relative L2", number(found.relative_l2())),
            ("largest absolute", number(found.largest_absolute)),
            ("largest relative", number(found.largest_relative)),
            ("cosine", format!("{:.7}", found.cosine)),
        ]);
        let steps = |steps| format!("at most {steps}, in {} of {} elements", found.differing, found.elements);
        figures.extend(found.steps.filter(|_| found.elements > 0).map(|most| ("steps", steps(most))));
        if self.ranking.rows > 0 {
            let share = |count| format!("{count} of {}", self.ranking.rows);
            figures.extend([("top-1 agrees", share(self.ranking.top_1)), ("top-5 agrees", share(self.ranking.top_5))]);
        }
        figures.push(("NaNs", format!("{} (the reference has {})", found.nans, found.expected_nans)));
        figures.extend((found.misplaced > 0).then(|| ("misplaced NaN or inf", found.misplaced.to_string())));
        figures.push(("tolerance", tolerance(self.tolerance)));
        figures
    }

    /// Those of the worst sample, the worst first.
    fn worst_elements(&self) -> Vec<Element> {
        let Some(Worst { got, expected, .. }) = self.worst.as_ref().filter(|worst| worst.comparable()) else {
            return Vec::new();
        };
        let reals = |n| (self.scale.real(element(got, n)), self.scale.real(element(expected, n)));
        let distances = (0..got.elements().len()).map(|n| (distance(reals(n).0, reals(n).1), n));
        let mut differing: Vec<(f64, usize)> = distances.filter(|&(distance, _)| distance > 0.0).collect();
        differing.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let describe = |(_, n): (f64, usize)| {
            let along = |axis: usize| n as i64 / got.shape[axis + 1..].iter().product::<i64>() % got.shape[axis];
            Element { index: (0..got.shape.len()).map(along).collect(), got: reals(n).0, expected: reals(n).1 }
        };
        differing.into_iter().take(WORST_ELEMENTS).map(describe).collect()
    }
}

impl Layer {
    fn label(&self) -> String {
        self.nodes.join(", ")
    }

    /// Its own, inherited and total errors.
    fn errors(&self) -> [f64; 3] {
        [self.own(), self.inherited.severity(), self.total.severity()]
    }

    /// The same as the most quantisation steps that an element is off by.
    fn steps(&self) -> Option<[u64; 3]> {
        let own = self.translation.iter().map(|found| found.steps).fold(self.kernel.steps, Option::max);
        self.in_steps.then_some([own?, self.inherited.steps?, self.total.steps?])
    }

    /// The same as text.
    fn figures(&self) -> [String; 3] {
        self.steps()
            .map_or_else(|| self.errors().map(number), |steps| steps.map(|steps| counted(steps as usize, "step")))
    }
}

impl Comparison<'_> {
    fn reference_name(&self) -> String {
        let version = self.reference.version.as_ref().map_or(String::new(), |version| format!(" {version}"));
        format!("{}{version}", self.reference.against)
    }

    /// An entry's name for the start of a label, if the model has several.
    fn qualifier(&self, entry: usize) -> String {
        if self.entries.len() > 1 { format!("{}: ", self.entries[entry].name) } else { String::new() }
    }

    fn sample_name(&self, sample: usize) -> String {
        self.qualifier(self.samples[sample].entry) + &self.samples[sample].label
    }

    fn output_name(&self, output: &Output) -> String {
        self.qualifier(output.entry) + &output.name
    }

    fn verdict(&self) -> String {
        let (reference, all) = (self.reference_name(), counted(self.samples.len(), "sample"));
        let mut differing = (0..self.samples.len()).filter(|&sample| !self.samples[sample].agrees);
        match (differing.clone().count(), differing.next()) {
            (count, Some(first)) => {
                format!(
                    "The library differs from {reference} on {count} of {all}, first on {}.",
                    self.sample_name(first)
                )
            }
            _ if self.agrees() => format!("The library agrees with {reference} on {all}."),
            _ if self.culprit().is_some() => {
                format!("The library's outputs agree with {reference} on {all}, but a layer differs.")
            }
            _ => format!(
                "The library's outputs are near those of {reference} on {all}, but not the same. Its own layers could \
                 not be compared, so a wrong one may be the cause; --tolerance accepts the difference."
            ),
        }
    }

    /// What the layers show, if they were examined.
    fn finding(&self) -> Option<String> {
        let Some((layers, layer)) = self.culprit() else {
            let drift = self.layers().find(|layer| !layer.translation_tolerance.allows(&layer.total));
            let drift = drift.map(|layer| format!(" Small errors add up, and first pass it at {}.", layer.label()));
            let finding = format!("No kernel's own error is past its tolerance.{}", drift.unwrap_or_default());
            return (!self.layers.is_empty() && !self.unexplained).then_some(finding);
        };
        let cause = match layer.fault()? {
            Fault::Kernel => "Its machine code or its weights are at fault.".into(),
            Fault::Translation => {
                format!("Its kernel does as it is told, so the importer, a pass or {} is at fault.", layers.against)
            }
        };
        let [own, inherited, _] = layer.figures();
        let label = self.qualifier(layers.entry) + &layer.label();
        Some(format!("First to go wrong: {label}, with own error {own} and inherited {inherited}. {cause}"))
    }
}
