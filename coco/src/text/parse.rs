//! Parses modules, functions, their declarations and their instructions. The verifier judges the result.

use std::str::FromStr;

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cursor::Cursor;
use crate::Loop;
use crate::index::map;
use crate::{
    Bag, BagId, Carry, Constraint, Control, Dim, Error, Function, Group, Growth, Index, Instr, Layout, Module, Object,
    ObjectId, Piece, Placement, Port, Quantisation, Relation, Result, Role, Scalar, Shuffle, Source, Span, Type, Work,
};

/// The limit on the number in a name such as `b7`, since the arena is padded up to it.
const MOST_NUMBERED: usize = 1 << 20;

/// The most elements to generate for a constant that lists none.
const MOST_MADE_UP: i64 = 1 << 30;

impl FromStr for Module {
    type Err = Error;

    fn from_str(text: &str) -> Result<Module> {
        let mut cursor = Cursor::new(text);
        let mut module = Module { spec: cursor.after("module", Cursor::spec)?.unwrap_or_default(), functions: vec![] };
        while !cursor.at_end() {
            module.functions.push(function(&mut cursor)?);
        }
        Ok(module)
    }
}

/// The `func { … }` around the declarations and instructions may be left out.
impl FromStr for Function {
    type Err = Error;

    fn from_str(text: &str) -> Result<Function> {
        let mut cursor = Cursor::new(text);
        let function = function(&mut cursor)?;
        if cursor.at_end() { Ok(function) } else { Err(cursor.error("expected nothing more")) }
    }
}

fn function(cursor: &mut Cursor) -> Result<Function> {
    let mut function = Function { name: "main".into(), ..Function::default() };
    let braced = cursor.accept("func");
    if braced {
        function.name = cursor.string()?.unwrap_or(function.name);
        function.spec = cursor.spec()?;
        cursor.require("{")?;
    }
    let mut parser =
        Parser { cursor, function, bags: Names::default(), objects: Names::default(), placements: Vec::new() };
    while !(if braced { parser.cursor.accept("}") } else { parser.cursor.at_end() }) {
        parser.statement()?;
    }
    parser.finish()
}

/// The names of one arena's entities.
#[derive(Default)]
struct Names<'a> {
    numbers: FxHashMap<&'a str, usize>,
    /// Positions that only pad the arena up to a numbered name.
    free: FxHashSet<usize>,
}

impl<'a> Names<'a> {
    fn add<T: Clone>(&mut self, name: &'a str, prefix: char, arena: &mut Vec<T>, entity: T, padding: T) -> usize {
        let wanted = name.strip_prefix(prefix).and_then(|digits| digits.parse().ok());
        let open = |n: &usize| (arena.len()..MOST_NUMBERED).contains(n) || self.free.contains(n);
        let number = wanted.filter(open).unwrap_or(arena.len());
        self.free.extend(arena.len()..number);
        self.free.remove(&number);
        arena.resize(arena.len().max(number + 1), padding);
        arena[number] = entity;
        self.numbers.insert(name, number);
        number
    }
}

pub(super) struct Parser<'a, 'c> {
    pub cursor: &'c mut Cursor<'a>,
    pub function: Function,
    bags: Names<'a>,
    objects: Names<'a>,
    /// Placements to resolve at the end, since they may name later bags: the bag, `over` (true) or `above`, and the
    /// names.
    placements: Vec<(BagId, bool, Vec<&'a str>)>,
}

impl<'a> Parser<'a, '_> {
    fn finish(mut self) -> Result<Function> {
        for (bag, over, names) in std::mem::take(&mut self.placements) {
            let find = |name| self.find_bag(name).ok_or_else(|| Error::invalid(format!("there is no bag `{name}`")));
            let others = names.into_iter().map(find).collect::<Result<Vec<_>>>()?;
            self.function[bag].placement =
                Some(if over { Placement::Over(others[0]) } else { Placement::Above(others) });
        }
        Ok(self.function)
    }

    fn statement(&mut self) -> Result<()> {
        match self.cursor.peek_word() {
            "dim" => self.dim(),
            "require" => {
                let constraint = self.cursor.require("require").and_then(|()| self.constraint())?;
                self.function.constraints.push(constraint);
                Ok(())
            }
            "input" | "output" | "const" | "state" | "temp" | "local" | "var" => self.declare_bag(),
            "object" => self.declare_object(),
            "carry" => self.carry(),
            _ => self.instr(),
        }
    }

    fn dim(&mut self) -> Result<()> {
        let cursor = &mut *self.cursor;
        cursor.require("dim")?;
        cursor.require(&format!("d{}", self.function.dims.len()))?;
        let mut dim = Dim { defined: cursor.accept("defined"), name: cursor.string()?, min: 1, max: Dim::LIMIT };
        if cursor.sees("-") || cursor.peek_word().starts_with(|c: char| c.is_ascii_digit()) {
            dim.min = cursor.integer()?;
            cursor.require("..")?;
            dim.max = cursor.integer()?;
        }
        self.function.dims.push(dim);
        Ok(())
    }

    fn carry(&mut self) -> Result<()> {
        self.cursor.require("carry")?;
        let growth = self.cursor.after("axis", |cursor| {
            let axis = cursor.integer()?;
            let length = cursor.require("from").and_then(|()| dimension(cursor))?;
            Ok(Growth { axis, length, next: cursor.require("to").and_then(|()| cursor.index())? })
        })?;
        self.function.carries.push(Carry { growth });
        Ok(())
    }

    fn constraint(&mut self) -> Result<Constraint> {
        let cursor = &mut *self.cursor;
        let left = cursor.index()?;
        let relation = if cursor.accept("==") { Relation::Zero } else { Relation::NotNegative };
        if relation == Relation::NotNegative {
            cursor.require(">=")?;
        }
        let index = left - cursor.index()?;
        Ok(Constraint { index, relation, message: cursor.string()?.unwrap_or_default() })
    }

    fn control(&mut self) -> Result<Option<Control>> {
        let keywords = ["define", "check", "when", "otherwise", "loop", "break", "end"];
        let Some(keyword) = keywords.into_iter().find(|keyword| self.cursor.accept(keyword)) else { return Ok(None) };
        Ok(Some(match keyword {
            "define" => {
                let dims = self.cursor.list(dimension)?;
                self.cursor.require("=")?;
                Control::Define { dims, from: self.bag()? }
            }
            "check" => Control::Require(self.constraint()?),
            "when" => Control::If(self.cursor.index()?),
            "otherwise" => Control::Else,
            "loop" => Control::Loop,
            "break" => Control::Break(self.cursor.index()?),
            _ => Control::End,
        }))
    }

    fn new_name(&mut self) -> Result<&'a str> {
        let fresh = |name: &&str| !self.bags.numbers.contains_key(name) && !self.objects.numbers.contains_key(name);
        self.cursor.word("a new name", |name| Some(name).filter(fresh))
    }

    fn declare_bag(&mut self) -> Result<()> {
        let (keyword, name) = (self.cursor.name()?, self.new_name()?);
        let cursor = &mut *self.cursor;
        cursor.require(":")?;
        let mut bag = Bag::new(cursor.ty()?, cursor.indices()?, Role::Temporary);
        bag.role = match keyword {
            "input" => Role::Input,
            "output" => Role::Output,
            "const" => Role::Constant(elements(cursor, &bag)?),
            "state" => Role::State(elements(cursor, &bag)?),
            "local" => Role::Local,
            "var" => Role::Variable,
            _ => Role::Temporary,
        };
        let padding = Bag::new(Type::U8, Vec::new(), Role::Temporary);
        let id = BagId(self.bags.add(name, 'b', &mut self.function.bags, bag, padding));
        if matches!(keyword, "input" | "output") {
            let name = cursor.string()?.unwrap_or(name.into());
            let ports = if keyword == "input" { &mut self.function.inputs } else { &mut self.function.outputs };
            ports.push(Port { name, bag: id, quantisation: cursor.after("quantised", quantisation)? });
        }
        self.function[id].key = cursor.after("key", Cursor::integer)?;
        self.function[id].layout = cursor.after("order", |c| c.list(Cursor::integer))?.map(|order| Layout { order });
        self.function[id].placement = cursor
            .after("at", Cursor::integer)?
            .map(Placement::At)
            .or(cursor.after("block", Cursor::integer)?.map(Placement::Block));
        self.placements.extend(cursor.after("above", |c| c.list(Cursor::name))?.map(|names| (id, false, names)));
        self.placements.extend(cursor.after("over", Cursor::name)?.map(|name| (id, true, vec![name])));
        Ok(())
    }

    fn declare_object(&mut self) -> Result<()> {
        self.cursor.require("object")?;
        let name = self.new_name()?;
        self.cursor.require("=")?;
        let bag = self.bag()?;
        let shape = self.function[bag].shape.clone();
        let whole = Object { bag, map: map::identity(shape.len()), shape, source: None };
        let (mut object, cursor) = (whole.clone(), &mut *self.cursor);
        if cursor.sees("[") {
            object.map = cursor.indices()?;
        }
        object.shape = cursor.after("over", Cursor::indices)?.unwrap_or(object.shape);
        if let Some(name) = cursor.string()? {
            object.source = Some(Source { name, quantisation: cursor.after("quantised", quantisation)? });
        }
        self.objects.add(name, 'o', &mut self.function.objects, object, whole);
        Ok(())
    }

    fn find_bag(&self, name: &str) -> Option<BagId> {
        self.bags.numbers.get(name).copied().map(BagId)
    }

    fn bag(&mut self) -> Result<BagId> {
        let found = self.find_bag(self.cursor.peek_word());
        self.cursor.word("a bag", |_| found)
    }

    /// Reads the name of an object, or of a bag for the object that sees all of it.
    pub fn object(&mut self) -> Result<ObjectId> {
        let name = self.cursor.peek_word();
        if let (false, Some(bag)) = (self.objects.numbers.contains_key(name), self.find_bag(name)) {
            self.objects.numbers.insert(name, self.function.add_whole(bag).0);
        }
        self.cursor.word("a bag or an object", |name| self.objects.numbers.get(name).copied().map(ObjectId))
    }

    fn instr(&mut self) -> Result<()> {
        let work = if self.cursor.accept("copy") {
            let from = self.object()?;
            self.cursor.require("->")?;
            Work::Copy { from, into: self.object()? }
        } else if self.cursor.accept("shuffle") {
            Work::Shuffle(self.shuffle()?)
        } else if self.cursor.accept("group") {
            let mut group = Group::new(self.cursor.indices()?, Vec::new());
            group.slides = self.cursor.accept("slides");
            self.members(&mut group)?;
            Work::Group(group)
        } else if self.cursor.accept("ordered") {
            Work::Ordered(self.eval()?)
        } else if let Some(control) = self.control()? {
            Work::Control(control)
        } else if self.cursor.sees("eval") {
            Work::Eval(self.eval()?)
        } else {
            return Err(self.cursor.error("expected a declaration or an instruction"));
        };
        let mut nodes = Vec::new();
        while self.cursor.accept(if nodes.is_empty() { "@" } else { "," }) {
            nodes.push(self.cursor.string()?.ok_or_else(|| self.cursor.error("expected a string"))?);
        }
        self.function.body.push(Instr { work, nodes });
        Ok(())
    }

    fn members(&mut self, group: &mut Group) -> Result<()> {
        let mut open = Vec::new();
        self.cursor.require("{")?;
        loop {
            if self.cursor.accept("for") {
                self.cursor.require(&format!("t{}", group.counter(group.loops.len())))?;
                self.cursor.require("in")?;
                open.push(group.loops.len());
                group.loops.push(Loop { steps: self.cursor.index()?, evals: group.evals.len()..0 });
                self.cursor.require("{")?;
            } else if !self.cursor.accept("}") {
                group.evals.push(self.eval()?);
            } else if let Some(number) = open.pop() {
                group.loops[number].evals.end = group.evals.len();
            } else {
                return Ok(());
            }
        }
    }

    fn shuffle(&mut self) -> Result<Shuffle> {
        let from = self.bag()?;
        self.cursor.require("->")?;
        let into = self.bag()?;
        let (mut shuffle, cursor) = (Shuffle::new(&self.function, from, into, Vec::new()), &mut *self.cursor);
        cursor.require("{")?;
        while !cursor.accept("}") {
            if cursor.sees("[") {
                let spans = cursor.list(span)?;
                cursor.require("<-")?;
                shuffle.pieces.push(Piece { spans, source: cursor.indices()? });
            } else {
                let destination = cursor.integer()?;
                cursor.require("<-")?;
                shuffle.table.insert(destination, cursor.integer()?);
            }
        }
        Ok(shuffle)
    }
}

fn span(cursor: &mut Cursor) -> Result<Span> {
    let count = cursor.index()?;
    let start = cursor.after("from", Cursor::index)?.unwrap_or(Index::ZERO);
    Ok(Span { start, step: cursor.after("step", Cursor::integer)?.unwrap_or(1), count })
}

fn quantisation(cursor: &mut Cursor) -> Result<Quantisation> {
    let scales = cursor.list(|cursor| Ok(cursor.scalar(Type::F32)?.to_f64() as f32))?;
    let zero_points = cursor.list(Cursor::integer)?;
    Ok(Quantisation { scales, zero_points, axis: cursor.after("axis", Cursor::integer)?.unwrap_or(0) })
}

fn elements(cursor: &mut Cursor, bag: &Bag) -> Result<Bytes> {
    let mut data = Vec::new();
    let mut push = |value: Scalar| data.extend(&value.bits().to_le_bytes()[..bag.ty.bytes()]);
    match cursor.after("=", |cursor| cursor.list(|cursor| cursor.scalar(bag.ty)))? {
        Some(values) => values.into_iter().for_each(push),
        None => {
            let count = bag.elements().fixed().filter(|&count| count <= MOST_MADE_UP);
            for n in 0..count.ok_or_else(|| cursor.error("expected a fixed shape of a modest size"))? {
                // Fibonacci hashing gives an irregular pattern, so that a wrong transpose or shift changes the result.
                let digit = ((n as u64 + 1).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as f64;
                push(Scalar::from_f64(bag.ty, if bag.ty.is_float() { digit / 8.0 - 1.0 } else { digit }));
            }
        }
    }
    Ok(data.into())
}

fn dimension(cursor: &mut Cursor) -> Result<usize> {
    cursor.word("a dimension", |word| word.strip_prefix('d')?.parse().ok())
}
