//! Lists of operators: those that an importer translates, and those of a model that it lacks.

use std::collections::BTreeMap;

use coco::{Error, Result};

/// The operators of one format, each list in the order of the names.
#[derive(Clone, Debug)]
pub struct Catalogue {
    /// `onnx` or `tflite`.
    pub format: &'static str,
    pub supported: Vec<String>,
    /// Each reason with its operators. A `*` stands for the rest of a name.
    pub left_out: Vec<(&'static str, Vec<String>)>,
}

impl Catalogue {
    pub fn new<'a>(
        format: &'static str,
        supported: impl IntoIterator<Item = String>,
        left_out: impl IntoIterator<Item = (&'static str, &'a str)>,
    ) -> Catalogue {
        let mut catalogue = Catalogue { format, supported: supported.into_iter().collect(), left_out: Vec::new() };
        catalogue.supported.sort();
        catalogue.supported.dedup();
        for (reason, name) in left_out {
            match catalogue.left_out.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, names)) => names.push(name.into()),
                None => catalogue.left_out.push((reason, vec![name.into()])),
            }
        }
        catalogue.left_out.iter_mut().for_each(|(_, names)| names.sort());
        catalogue
    }
}

/// Counts the operators of a model that modelc lacks, so that one error can list them all.
#[derive(Default)]
pub struct MissingOperators(BTreeMap<String, usize>);

impl MissingOperators {
    pub fn add(&mut self, operator: String) {
        *self.0.entry(operator).or_default() += 1;
    }

    /// `before` gives the last tensors that need none of them.
    pub fn check(self, before: impl FnOnce() -> Result<Vec<String>>) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let list: Vec<String> = self.0.iter().map(|(operator, count)| format!("{operator} ({count})")).collect();
        let advice = "export the model without them, or see docs/operators.md for how to add one";
        let flag = |name: &String| Some(format!(" --keep {}", shlex::try_quote(name).ok()?));
        let flags: String = before().unwrap_or_default().iter().filter_map(flag).collect();
        let cut = if flags.is_empty() { flags } else { format!(". To compile what comes before them, give{flags}") };
        Err(Error::unsupported(format!("unsupported operators: {}; {advice}{cut}", list.join(", "))))
    }
}

/// Whether a list of names, with spaces between them, has this one.
pub fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|each| each == name)
}
