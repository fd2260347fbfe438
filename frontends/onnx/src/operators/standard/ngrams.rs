//! `TfIdfVectorizer`, on integers.

use coco::{Error, Op, Result, Type};
use ops::{Graph, Tensor, activation, elementwise, ensure, ngrams};

use crate::node::{Node, One, Row};

pub const ROWS: &[Row] = &[One("TfIdfVectorizer", vectorizer)];

fn vectorizer(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (list, number) = (|name| node.required_ints(name), |name| node.required_int(name));
    let pool = node.ints("pool_int64s")?.ok_or_else(|| Error::unsupported("strings are not supported"))?;
    let (starts, columns) = (list("ngram_counts")?, list("ngram_indexes")?);
    let mut grams = Vec::new();
    for (n, &start) in starts.iter().enumerate() {
        let items = pool.get(start as usize..starts.get(n + 1).map_or(pool.len(), |&end| end as usize));
        let items = items.filter(|items| items.len() % (n + 1) == 0);
        grams.extend(items.ok_or_else(|| Error::invalid("`ngram_counts` does not suit the pool"))?.chunks(n + 1));
    }
    ensure!(grams.len() == columns.len() && columns.iter().all(|n| *n >= 0), "`ngram_indexes` does not suit the pool");
    let lengths = number("min_gram_length")?..=number("max_gram_length")?;
    let grams =
        grams.into_iter().zip(columns.iter().copied()).filter(|(gram, _)| lengths.contains(&(gram.len() as i64)));
    let width = columns.iter().max().map_or(0, |last| last.saturating_add(1));
    let mut result =
        ngrams::count(graph, node.input(0)?, &grams.collect::<Vec<_>>(), width, number("max_skip_count")?)?;

    let (once, weighted) =
        node.choice("mode", &[("TF", (false, false)), ("IDF", (true, true)), ("TFIDF", (false, true))])?;
    if once {
        result = activation::clamp(graph, &result, 0.0, 1.0)?;
    }
    let Some(weights) = node.floats("weights")?.filter(|weights| weighted && !weights.is_empty()) else {
        return Ok(result);
    };
    let weights = graph.list(Type::F32, &[weights.len() as i64], weights.iter().map(|&weight| weight.into()))?;
    elementwise::binary(graph, Op::Mul, &result, &weights)
}
