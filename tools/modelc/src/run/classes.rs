//! Finds the highest classes of the outputs that are scores, and names them.

use std::path::Path;

use coco::{Error, Result};

use super::array::Array;
use crate::print;

pub struct Class {
    pub index: usize,
    pub score: f64,
    pub label: Option<String>,
}

/// The best classes for each item of a batch. It is empty for an output that is not scores.
pub type Ranking = Vec<Vec<Class>>;

const DEFAULT_COUNT: u32 = 5;

pub fn read_labels(path: &Path) -> Result<Vec<String>> {
    Ok(files::read_text(path)?.trim_end().lines().map(|line| line.trim().to_owned()).collect())
}

/// One ranking for each output.
pub fn top(outputs: &[Array], count: Option<u32>, labels: Option<&[String]>) -> Result<Vec<Ranking>> {
    let Some(count) = count.or(labels.map(|_| DEFAULT_COUNT)) else { return Ok(Vec::new()) };
    let rankings: Vec<_> =
        outputs.iter().map(|output| rank(output, count as usize, labels).unwrap_or_default()).collect();
    if rankings.iter().all(Vec::is_empty) {
        let wanted = labels.map_or("a list of scores".into(), |labels| format!("scores for {} labels", labels.len()));
        let shapes: Vec<_> = outputs.iter().map(|output| print::shape(&output.shape)).collect();
        return Err(Error::usage(format!("no output is {wanted}; their shapes are {}", shapes.join(", "))));
    }
    Ok(rankings)
}

fn rank(output: &Array, count: usize, labels: Option<&[String]>) -> Option<Ranking> {
    // After the batch, only the classes' axis is longer than one.
    let item = if output.shape.len() > 1 { &output.shape[1..] } else { &output.shape[..] };
    let classes = item.iter().copied().max().filter(|&most| most > 0 && most == item.iter().product::<usize>())?;
    // Models and label files differ on whether a background class comes first.
    let labels: Vec<&str> = match labels {
        None => Vec::new(),
        Some(labels) if labels.len().abs_diff(classes) > 1 => return None,
        Some(labels) => {
            let all = ["background"].into_iter().chain(labels.iter().map(String::as_str));
            all.skip(labels.len() + 1 - classes).collect()
        }
    };
    let best = |scores: &[f64]| {
        let mut order: Vec<_> = (0..classes).collect();
        order.sort_by(|&a, &b| scores[a].is_nan().cmp(&scores[b].is_nan()).then(scores[b].total_cmp(&scores[a])));
        let class =
            |index: usize| Class { index, score: scores[index], label: labels.get(index).map(|&label| label.into()) };
        order.into_iter().take(count).map(class).collect()
    };
    Some(output.reals().chunks(classes).map(best).collect())
}
