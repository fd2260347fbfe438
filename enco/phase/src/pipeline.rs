//! A pipeline as a tree of names, which prints as text and parses back.

use std::fmt;
use std::str::FromStr;

use coco::{Error, Result};

use crate::parameter::Setting;

/// The group that repeats its steps until none changes anything.
pub(crate) const FIXPOINT: &str = "fixpoint";

/// Far more than any useful pipeline needs, and little enough that recursion cannot overflow the stack.
const MOST_NESTING: usize = 32;

/// Steps such as `module(func(fixpoint(lower-copy,hoist-object),fuse{depth=4})),emit`. Spaces are ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pipeline {
    pub(crate) steps: Vec<Step>,
}

/// `name{option=value,…}(body)`: a phase, or a group of steps if it has a body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub name: String,
    pub options: Vec<Setting>,
    pub body: Option<Pipeline>,
}

impl Pipeline {
    /// How many phases the text names.
    pub(crate) fn phases(&self) -> usize {
        self.steps.iter().map(Step::phases).sum()
    }
}

impl Step {
    pub fn phases(&self) -> usize {
        self.body.as_ref().map_or(1, Pipeline::phases)
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.steps.iter().map(Step::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.options.is_empty() {
            let options: Vec<_> = self.options.iter().map(|(name, value)| format!("{name}={value}")).collect();
            write!(f, "{{{}}}", options.join(","))?;
        }
        self.body.as_ref().map_or(Ok(()), |body| write!(f, "({body})"))
    }
}

impl FromStr for Pipeline {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { text, rest: text.trim_start() };
        let pipeline = parser.pipeline(0)?;
        if parser.rest.is_empty() { Ok(pipeline) } else { Err(parser.expected("`,` or the end")) }
    }
}

struct Parser<'a> {
    text: &'a str,
    /// Never starts with a space.
    rest: &'a str,
}

impl Parser<'_> {
    fn pipeline(&mut self, depth: usize) -> Result<Pipeline> {
        if depth > MOST_NESTING {
            return Err(Error::usage(format!("the pipeline nests more than {MOST_NESTING} deep")));
        }
        let mut steps = Vec::new();
        let mut more = !self.rest.is_empty() && !self.rest.starts_with(')');
        while more {
            steps.push(self.step(depth)?);
            more = self.eat(',');
        }
        Ok(Pipeline { steps })
    }

    fn step(&mut self, depth: usize) -> Result<Step> {
        let mut step = Step { name: self.word("the name of a phase")?, options: Vec::new(), body: None };
        if self.eat('{') && !self.eat('}') {
            step.options.push(self.option()?);
            while self.eat(',') {
                step.options.push(self.option()?);
            }
            self.close('}')?;
        }
        if self.eat('(') {
            step.body = Some(self.pipeline(depth + 1)?);
            self.close(')')?;
        }
        Ok(step)
    }

    fn option(&mut self) -> Result<Setting> {
        let name = self.word("the name of an option")?;
        Ok((name, if self.eat('=') { self.word("a value")? } else { "true".into() }))
    }

    fn word(&mut self, what: &str) -> Result<String> {
        let end = self.rest.find(|c: char| c.is_whitespace() || ",(){}=".contains(c)).unwrap_or(self.rest.len());
        if end == 0 {
            return Err(self.expected(what));
        }
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest.trim_start();
        Ok(word.into())
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).inspect(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn close(&mut self, mark: char) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`,` or `{mark}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        let column = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        let found = self.rest.chars().next().map_or("the end".into(), |c| format!("`{c}`"));
        Error::usage(format!("the pipeline needs {what} at character {column}, but has {found}"))
    }
}
