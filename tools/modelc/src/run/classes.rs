//! Finds the highest classes of the outputs that are scores, and names them.

use std::path::Path;

use coco::{Error, Result};
use modelc_compiler::stages::metadata;

use crate::print;
use samples::array::Array;

pub struct Class {
    pub index: usize,
    pub score: f64,
    pub label: Option<String>,
}

/// The best classes for each item of a batch. It is empty for an output that is not scores.
pub type Ranking = Vec<Vec<Class>>;

const DEFAULT_COUNT: u32 = 5;

pub fn read_labels(path: &Path) -> Result<Vec<String>> {
    Ok(metadata::labels(&files::read_text(path)?))
}

/// One ranking for each output. `count` and `labels` are the flags', and without them only an output that the metadata
/// has labels for is ranked.
pub fn top(
    outputs: &[Array],
    stated: &[metadata::Port],
    count: Option<u32>,
    labels: Option<&[String]>,
) -> Result<Vec<Ranking>> {
    let ranking = |(output, stated): (&Array, &metadata::Port)| {
        let labelled = labels.or(Some(&stated.labels[..]).filter(|own| !own.is_empty()));
        let named = labelled.and_then(|labels| rank(output, count.unwrap_or(DEFAULT_COUNT) as usize, Some(labels)));
        named.or_else(|| rank(output, count.filter(|_| labels.is_none())? as usize, None)).unwrap_or_default()
    };
    let rankings: Vec<_> = outputs.iter().zip(stated).map(ranking).collect();
    if (count.is_some() || labels.is_some()) && rankings.iter().all(Vec::is_empty) {
        let wanted = labels.map_or("a list of scores".into(), |labels| format!("scores for {} labels", labels.len()));
        let shapes: Vec<_> = outputs.iter().map(|output| print::shape(&output.shape)).collect();
        return Err(Error::usage(format!("no output is {wanted}; their shapes are {}", shapes.join(", "))));
    }
    Ok(rankings)
}

/// The label of each element, if the metadata says that they are the numbers of classes.
pub fn named<'a>(output: &Array, stated: &'a metadata::Port) -> Option<Vec<Option<&'a str>>> {
    let label =
        |class: f64| stated.value_labels.get(class.round() as usize).filter(|_| class > -0.5).map(String::as_str);
    (!stated.value_labels.is_empty()).then(|| output.reals().into_iter().map(label).collect())
}

fn rank(output: &Array, count: usize, labels: Option<&[String]>) -> Option<Ranking> {
    let classes = metadata::classes(&output.shape)?;
    let labels = labels.map_or(Some(Vec::new()), |labels| metadata::fitted(labels, classes))?;
    let best = |scores: &[f64]| {
        let mut order: Vec<_> = (0..classes).collect();
        order.sort_by(|&a, &b| scores[a].is_nan().cmp(&scores[b].is_nan()).then(scores[b].total_cmp(&scores[a])));
        let class =
            |index: usize| Class { index, score: scores[index], label: labels.get(index).map(|&label| label.into()) };
        order.into_iter().take(count).map(class).collect()
    };
    Some(output.reals().chunks(classes).map(best).collect())
}
