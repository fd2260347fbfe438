//! Sums of products in Einstein's notation, as a chain of products of two.

use std::collections::BTreeMap;

use coco::{Expr, Index, Op, Result, Type};

use crate::broadcast;
use crate::elementwise::{check_type, common_type};
use crate::graph::{Graph, Tensor};

/// Names an axis. The order is that of a result which the equation does not state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of the axes that `...` stands for, where -1 is the last.
    Dots(i64),
    Letter(char),
}

type Term = (Tensor, Vec<Label>);

/// The labels of one side's term. `dots` gets the number of its letters, and says how many axes `...` stands for.
fn labels(text: &str, dots: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    ensure!(before.chars().chain(after.chars()).all(|c| c.is_ascii_alphabetic()), "`{text}` is no term of an equation");
    let count = if text.contains("...") { dots(before.len() + after.len()) as i64 } else { 0 };
    let (before, after) = (before.chars().map(Label::Letter), after.chars().map(Label::Letter));
    Ok(before.chain((-count..0).map(Label::Dots)).chain(after).collect())
}

pub fn einsum(graph: &mut Graph, equation: &str, operands: &[&Tensor]) -> Result<Tensor> {
    let ty = check_type(common_type(operands.iter().copied())?, Op::Mul)?;
    let equation: String = equation.split_whitespace().collect();
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    ensure!(left.split(',').count() == operands.len(), "`{equation}` does not have a term for each operand");
    let (mut terms, mut uses) = (Vec::<Term>::new(), BTreeMap::<Label, Vec<&[Index]>>::new());
    for (text, &operand) in left.split(',').zip(operands) {
        let labels = labels(text, |letters| operand.rank().saturating_sub(letters))?;
        ensure!(labels.len() == operand.rank(), "`{text}` does not suit shape {:?}", operand.shape);
        labels
            .iter()
            .zip(operand.shape.chunks(1))
            .for_each(|(label, extent)| uses.entry(*label).or_default().push(extent));
        terms.push((operand.clone(), labels));
    }
    let dots = |label: &Label| matches!(label, Label::Dots(_));
    let result = match right {
        Some(text) => labels(text, |_| uses.keys().filter(|label| dots(label)).count())?,
        None => uses.iter().filter(|(label, uses)| dots(label) || uses.len() == 1).map(|(label, _)| *label).collect(),
    };
    let sound = (0..result.len()).all(|n| uses.contains_key(&result[n]) && !result[..n].contains(&result[n]));
    ensure!(sound, "the result of `{equation}` repeats a letter, or has one of its own");
    let extents = uses.iter().map(|(label, uses)| (*label, broadcast::common_shape(graph, uses).remove(0))).collect();

    while terms.len() > 2 {
        let (pair, rest) = terms.split_at(2);
        let needed = |label: &Label| result.contains(label) || rest.iter().any(|(_, labels)| labels.contains(label));
        let kept: Vec<Label> = distinct(pair).into_iter().filter(needed).collect();
        let product = contract(graph, pair, &kept, &extents, ty.computed())?;
        terms.splice(..2, [(product, kept)]);
    }
    contract(graph, &terms, &result, &extents, ty)
}

fn distinct(terms: &[Term]) -> Vec<Label> {
    let all: Vec<Label> = terms.iter().flat_map(|(_, labels)| labels).copied().collect();
    (0..all.len()).filter(|&n| !all[..n].contains(&all[n])).map(|n| all[n]).collect()
}

/// Multiplies the terms, and sums over the labels that are not kept.
fn contract(
    graph: &mut Graph,
    terms: &[Term],
    kept: &[Label],
    extents: &BTreeMap<Label, Index>,
    ty: Type,
) -> Result<Tensor> {
    let summed = distinct(terms).into_iter().filter(|label| !kept.contains(label));
    let axes: Vec<Label> = kept.iter().copied().chain(summed).collect();
    let mut factors = Vec::new();
    for (tensor, labels) in terms {
        let target: Vec<Index> = labels.iter().map(|label| extents[label].clone()).collect();
        let own: Vec<Index> =
            labels.iter().flat_map(|label| axes.iter().position(|axis| axis == label)).map(Index::axis).collect();
        let at = broadcast::coordinates(graph, &tensor.shape, &target)?;
        factors.push(graph.read(tensor, coco::index::map::apply(&at, &own)));
    }
    let product = factors.into_iter().reduce(|a, b| a * b).unwrap_or_else(|| Expr::number(ty.computed(), 1.0));
    let all: Vec<Index> = axes.iter().map(|label| extents[label].clone()).collect();
    graph.reduce(&all[..kept.len()], all[kept.len()..].to_vec(), Op::Add, product, |sum| sum.cast(ty))
}
