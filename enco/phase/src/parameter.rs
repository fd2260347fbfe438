//! Declared, typed settings: the options of a phase and the `-X` arguments of a plugin.

use std::fmt::Display;
use std::str::FromStr;

use coco::{Error, Result};

/// A name with the text of its value. A bare name stands for `name=true`.
pub(crate) type Setting = (String, String);

pub(crate) struct Parameter {
    pub name: &'static str,
    pub description: &'static str,
    pub default: String,
    parses: fn(&str) -> bool,
}

#[derive(Default)]
pub(crate) struct Parameters(pub Vec<Parameter>);

impl Parameters {
    pub fn declare<T: FromStr + Display>(&mut self, name: &'static str, default: T, description: &'static str) {
        let parses = |text: &str| text.parse::<T>().is_ok();
        self.0.push(Parameter { name, description, default: default.to_string(), parses });
    }

    /// `noun` is what the error calls a parameter, and `owner` what it belongs to.
    pub fn check(&self, settings: &[Setting], owner: &str, noun: &str) -> Result<()> {
        for (name, value) in settings {
            let Some(parameter) = self.0.iter().find(|parameter| parameter.name == name) else {
                let known = listed(self.0.iter().map(|parameter| parameter.name));
                return Err(Error::usage(format!("{owner} has no {noun} `{name}`; it takes {known}")));
            };
            if !(parameter.parses)(value) {
                let default = &parameter.default;
                let message = format!("{noun} `{name}` of {owner} cannot be `{value}`; its default is `{default}`");
                return Err(Error::usage(message));
            }
        }
        Ok(())
    }

    /// The last setting of `name`, or else its default.
    pub fn read<T: FromStr>(&self, settings: &[Setting], name: &str) -> Result<T> {
        let given = settings.iter().rev().find(|setting| setting.0 == name).map(|setting| &setting.1);
        let default = self.0.iter().find(|parameter| parameter.name == name).map(|parameter| &parameter.default);
        let text = given.or(default).ok_or_else(|| Error::bug(format!("`{name}` is read but not declared")))?;
        text.parse().map_err(|_| Error::usage(format!("`{name}` cannot be `{text}`")))
    }
}

/// Names for a message, or `none`.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
