//! Counts the operators of a model that modelc lacks, so that one error can list them all.

use std::collections::BTreeMap;

use coco::{Error, Result};

#[derive(Default)]
pub struct Missing(BTreeMap<String, usize>);

impl Missing {
    pub fn add(&mut self, operator: String) {
        *self.0.entry(operator).or_default() += 1;
    }

    pub fn check(self) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let list: Vec<String> = self.0.iter().map(|(operator, count)| format!("{operator} ({count})")).collect();
        let advice = "export the model without them, or see docs/operators.md for how to add one";
        Err(Error::unsupported(format!("unsupported operators: {}; {advice}", list.join(", "))))
    }
}
