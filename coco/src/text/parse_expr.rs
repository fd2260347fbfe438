//! Parses indices, expressions and Evals.

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::list;
use super::parse::Parser;
use crate::expr::{Access, Form, Guard, Load, Lookup};
use crate::index::{Func, Var, map};
use crate::schedule::Schedule;
use crate::{Accumulator, Eval, Expr, Index, Op, Result, Scalar, Type};

impl Cursor<'_> {
    pub fn indices(&mut self) -> Result<Vec<Index>> {
        self.list(Cursor::index)
    }

    pub fn index(&mut self) -> Result<Index> {
        let mut sum = self.term()?;
        while self.accept("+") || self.sees("-") {
            sum = sum + self.term()?;
        }
        Ok(sum)
    }

    fn term(&mut self) -> Result<Index> {
        if self.accept("-") {
            return Ok(-self.term()?);
        }
        let mut product = self.factor()?;
        loop {
            product = match ["*", "/", "%"].into_iter().find(|sign| self.accept(sign)) {
                Some("*") => product * self.factor()?,
                Some("/") => product / self.factor()?,
                Some(_) => product % self.factor()?,
                None => return Ok(product),
            };
        }
    }

    fn factor(&mut self) -> Result<Index> {
        let funcs = [("div", Func::Div), ("mod", Func::Mod), ("min", Func::Min), ("max", Func::Max)];
        if let Some((_, func)) = funcs.into_iter().find(|(name, _)| self.accept(name)) {
            self.require("(")?;
            let a = self.index()?;
            self.require(",")?;
            let b = self.index()?;
            return self.require(")").map(|()| Index::call(func, a, b));
        }
        if self.accept("(") {
            let inner = self.index()?;
            return self.require(")").map(|()| inner);
        }
        self.word("an index", |word| {
            let var = match &word[..1] {
                "d" => Var::Dim,
                "t" => Var::Tile,
                "i" => Var::Axis,
                "l" => Var::Lookup,
                _ => return word.parse::<i64>().ok().map(Index::from),
            };
            Some(var(word[1..].parse().ok()?).into())
        })
    }

    fn schedule(&mut self) -> Result<Schedule> {
        self.require("vector")?;
        let vector = self.integer()?;
        self.require("width")?;
        let width = self.integer()?;
        let rows = self.after("rows", |cursor| {
            let axis = cursor.integer()?;
            cursor.require("by")?;
            Ok((axis, cursor.integer()?))
        })?;
        let steps = self.after("steps", |cursor| cursor.integer())?.unwrap_or(1);
        let words = self.after("words", |cursor| cursor.integer())?.unwrap_or(1);
        Ok(Schedule { vector, width, rows, steps, words, dot: self.accept("dot") })
    }
}

/// What an Eval's body has named so far.
#[derive(Default)]
struct Scope<'a> {
    parts: FxHashMap<&'a str, Expr>,
    accumulators: Vec<Accumulator>,
    lookups: Vec<Lookup>,
    condition: Option<Expr>,
}

fn accumulator(word: &str) -> Option<usize> {
    word.strip_prefix("acc")?.parse().ok()
}

impl<'a> Parser<'a, '_> {
    pub fn eval(&mut self) -> Result<Eval> {
        self.cursor.require("eval")?;
        let object = self.object()?;
        let (shape, cursor) = (&self.function[object].shape, &mut *self.cursor);
        let indices = if cursor.sees("[") { cursor.indices()? } else { map::identity(shape.len()) };
        let extents = cursor.after("over", Cursor::indices)?.unwrap_or_else(|| shape.clone());
        let reduction = cursor.after("reduce", Cursor::indices)?.unwrap_or_default();
        let schedule = cursor.after("schedule", Cursor::schedule)?;
        let mut scope = Scope::default();
        let value = if cursor.accept("=") { self.expr(&scope)? } else { self.body(&mut scope)? };
        let store = Access { object, indices };
        Ok(Eval {
            extents,
            reduction,
            accumulators: scope.accumulators,
            value,
            store,
            lookups: scope.lookups,
            condition: scope.condition,
            schedule,
        })
    }

    fn body(&mut self, scope: &mut Scope<'a>) -> Result<Expr> {
        self.cursor.require("{")?;
        while !self.cursor.accept("yield") {
            if let Some(name) = self.cursor.after("%", Cursor::name)? {
                self.cursor.require("=")?;
                let part = self.expr(scope)?;
                scope.parts.insert(name, part);
                continue;
            }
            if self.cursor.accept("when") {
                scope.condition = Some(self.expr(scope)?);
                continue;
            }
            if self.cursor.accept("with") {
                let value = self.expr(scope)?;
                self.cursor.require("in")?;
                scope.lookups.push(Lookup { value, extent: self.cursor.index()? });
                continue;
            }
            let count = scope.accumulators.len();
            let n =
                self.cursor.word("`%`, an accumulator or `yield`", |word| accumulator(word).filter(|&n| n <= count))?;
            self.cursor.require(if n == count { "=" } else { "<-" })?;
            let value = self.expr(scope)?;
            match scope.accumulators.get_mut(n) {
                Some(each) => each.update = value,
                None => scope.accumulators.push(Accumulator { update: Expr::acc(n, value.ty()), init: value }),
            }
        }
        let value = self.expr(scope)?;
        self.cursor.require("}").map(|()| value)
    }

    fn apply(&self, op: Op, operands: Vec<Expr>) -> Result<Expr> {
        let types: Vec<Type> = operands.iter().map(Expr::ty).collect();
        op.result(&types).ok_or_else(|| self.cursor.error(format!("{op} does not take ({})", list(&types))))?;
        Ok(Expr::apply(op, operands))
    }

    fn expr(&mut self, scope: &Scope) -> Result<Expr> {
        self.chain(scope, &[[("+", Op::Add), ("-", Op::Sub)], [("*", Op::Mul), ("/", Op::Div)]])
    }

    /// Reads operands joined by the first level's signs. Later levels bind more tightly.
    fn chain(&mut self, scope: &Scope, levels: &[[(&str, Op); 2]]) -> Result<Expr> {
        let Some((signs, tighter)) = levels.split_first() else { return self.operand(scope) };
        let mut left = self.chain(scope, tighter)?;
        while let Some((_, op)) = signs.iter().find(|(sign, _)| self.cursor.accept(sign)) {
            let right = self.chain(scope, tighter)?;
            left = self.apply(*op, vec![left, right])?;
        }
        Ok(left)
    }

    fn operand(&mut self, scope: &Scope) -> Result<Expr> {
        let cursor = &mut *self.cursor;
        if let Some(text) = cursor.number() {
            let usual = if text.parse::<i128>().is_ok() { Type::I64 } else { Type::F32 };
            let ty = cursor.after(":", Cursor::ty)?.unwrap_or(usual);
            return cursor.value(text, ty).map(Expr::constant);
        }
        if cursor.accept("%") {
            return cursor.word("the name of an earlier part", |name| scope.parts.get(name).cloned());
        }
        if cursor.accept("(") {
            let inner = self.expr(scope)?;
            return self.cursor.require(")").map(|()| inner);
        }
        if cursor.accept("index") {
            return Ok(Expr::new(Form::Index(cursor.factor()?)));
        }
        let word = cursor.peek_word();
        if let Some(n) = accumulator(word) {
            return cursor.word("a known accumulator", |_| Some(Expr::acc(n, scope.accumulators.get(n)?.init.ty())));
        }
        let op = match Op::PLAIN.into_iter().find(|op| op.to_string() == word) {
            Some(op) => cursor.name().map(|_| op)?,
            None if cursor.accept("cast") => Op::Cast(cursor.require(".").and_then(|()| cursor.ty())?),
            None if cursor.accept("bitcast") => Op::Bitcast(cursor.require(".").and_then(|()| cursor.ty())?),
            None => return self.load(scope),
        };
        cursor.require("(")?;
        let mut operands = vec![self.expr(scope)?];
        while self.cursor.accept(",") {
            operands.push(self.expr(scope)?);
        }
        self.cursor.require(")")?;
        self.apply(op, operands)
    }

    fn load(&mut self, scope: &Scope) -> Result<Expr> {
        let object = self.object()?;
        let (rank, ty) = (self.function[object].shape.len(), self.function.bag_of(object).ty);
        let cursor = &mut *self.cursor;
        if !cursor.accept("[") {
            return Ok(Expr::load(object, map::identity(rank), ty));
        }
        let (mut indices, mut guards, mut lookups) = (Vec::new(), Vec::new(), Vec::new());
        if !["]", "if", "else", "with"].iter().any(|token| cursor.sees(token)) {
            while indices.is_empty() || cursor.accept(",") {
                indices.push(cursor.index()?);
            }
        }
        while let Some(index) = cursor.after("if", Cursor::index)? {
            cursor.require("in")?;
            guards.push(Guard { index, extent: cursor.index()? });
        }
        let fill = cursor.after("else", |cursor| cursor.scalar(ty))?.unwrap_or(Scalar::zero(ty));
        while self.cursor.accept("with") {
            let value = self.expr(scope)?;
            self.cursor.require("in")?;
            lookups.push(Lookup { value, extent: self.cursor.index()? });
        }
        self.cursor.require("]")?;
        Ok(Load { access: Access { object, indices }, guards, fill, lookups }.into())
    }
}
