//! Prints and parses `dl_spec<key = value, …>`. What is printed is one line, and parses back to an equal spec.

use std::fmt;
use std::str::FromStr;

use super::{Key, Spec, Value};
use crate::{Error, Result, Type};

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> = self.entries.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        write!(f, "dl_spec<{}>", entries.join(", "))
    }
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Spec> {
        match Spec::parse_prefix(text)? {
            (spec, rest) if rest.trim().is_empty() => Ok(spec),
            (_, rest) => Err(Cursor(rest).expected("nothing after `>`")),
        }
    }
}

impl Spec {
    /// Parses the spec at the front of `text`, and gives what follows its `>`.
    pub fn parse_prefix(text: &str) -> Result<(Spec, &str)> {
        let mut cursor = Cursor(text);
        let mut spec = Spec::default();
        cursor.require("dl_spec")?;
        cursor.require("<")?;
        while !cursor.accept(">") {
            if !spec.is_empty() && !cursor.accept(",") {
                return Err(cursor.expected("`,` or `>`"));
            }
            let key = cursor.key()?;
            if spec.get(key).is_some() {
                return Err(Error::usage(format!("the data-layout spec has the duplicate key {key}")));
            }
            cursor.require("=")?;
            spec = spec.with(key, cursor.value()?)?;
        }
        Ok((spec, cursor.0))
    }

    /// Parses one or more specs with white space between them, as `modelc targets` prints them.
    pub fn parse_list(mut text: &str) -> Result<Vec<Spec>> {
        let mut specs = Vec::new();
        while specs.is_empty() || !text.trim().is_empty() {
            let (spec, rest) = Spec::parse_prefix(text)?;
            specs.push(spec);
            text = rest;
        }
        Ok(specs)
    }
}

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn expected(&self, what: &str) -> Error {
        let next: String = self.0.trim().chars().take(24).collect();
        let place = if next.is_empty() { "its end".into() } else { format!("`{next}`") };
        Error::usage(format!("the data-layout spec needs {what} at {place}"))
    }

    fn accept(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn require(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Reads a run of letters and digits as whatever `read` makes of it.
    fn word<T>(&mut self, what: &str, read: impl Fn(&str) -> Option<T>) -> Result<T> {
        let text = self.0.trim_start();
        let (word, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len()));
        let value = read(word).ok_or_else(|| self.expected(what))?;
        self.0 = rest;
        Ok(value)
    }

    fn number(&mut self, what: &str) -> Result<u64> {
        self.word(what, |word| word.parse().ok())
    }

    fn rest_of_string(&mut self) -> Result<&'a str> {
        let (text, rest) = self.0.split_once('"').ok_or_else(|| self.expected("a closing quote for the string"))?;
        self.0 = rest;
        Ok(text)
    }

    fn key(&mut self) -> Result<Key> {
        if self.accept("\"") {
            Key::named(self.rest_of_string()?)
        } else {
            self.word("a key in quotes or an element type", Type::from_name).map(Key::Type)
        }
    }

    fn value(&mut self) -> Result<Value> {
        if self.accept("\"") {
            Ok(self.rest_of_string()?.into())
        } else if self.accept("[") {
            let required = self.number("an alignment")?;
            let preferred = if self.accept(",") { self.number("an alignment")? } else { required };
            self.require("]")?;
            Ok(Value::Alignment { required, preferred })
        } else {
            self.number("a value").map(Value::Number)
        }
    }
}
