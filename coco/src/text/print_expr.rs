//! Prints Evals and their expressions. A subexpression that is used more than once gets a name.

use std::fmt::{self, Formatter};

use rustc_hash::FxHashMap;

use super::list;
use crate::expr::{Form, Load};
use crate::{Eval, Expr, ObjectId, Op, Scalar, Type};

/// `over` says whether the extents are printed.
pub(super) fn write_eval(
    f: &mut Formatter<'_>,
    eval: &Eval,
    over: bool,
    object: &dyn Fn(ObjectId) -> String,
    indent: &str,
) -> fmt::Result {
    write!(f, "{indent}eval {}[{}]", object(eval.store.object), list(&eval.store.indices))?;
    if over {
        write!(f, " over [{}]", list(&eval.extents))?;
    }
    if !eval.reduction.is_empty() {
        write!(f, " reduce [{}]", list(&eval.reduction))?;
    }
    if let Some(schedule) = eval.schedule {
        write!(f, " schedule vector {} width {}", schedule.vector, schedule.width)?;
        if let Some((axis, count)) = schedule.rows {
            write!(f, " rows {axis} by {count}")?;
        }
        for (word, count) in [("steps", schedule.steps), ("words", schedule.words)].into_iter().filter(|it| it.1 != 1) {
            write!(f, " {word} {count}")?;
        }
        f.write_str(if schedule.dot { " dot" } else { "" })?;
    }
    let mut body = Body { object, uses: FxHashMap::default(), names: FxHashMap::default(), lines: Vec::new() };
    for part in Expr::parts_of(eval.exprs()).into_iter().flat_map(Expr::children).chain(eval.exprs()) {
        *body.uses.entry(part).or_default() += 1;
    }
    if let Some(condition) = &eval.condition {
        let text = body.expr(condition, 0);
        body.lines.push(format!("when {text}"));
    }
    let inits = eval.accumulators.iter().enumerate().map(|(n, each)| (n, "=", &each.init));
    let updates = eval.accumulators.iter().enumerate().map(|(n, each)| (n, "<-", &each.update));
    for (n, sign, expr) in inits.chain(updates) {
        let text = body.expr(expr, 0);
        body.lines.push(format!("acc{n} {sign} {text}"));
    }
    for lookup in &eval.lookups {
        let text = body.expr(&lookup.value, 0);
        body.lines.push(format!("with {text} in {}", lookup.extent));
    }
    let value = body.expr(&eval.value, 0);
    if body.lines.is_empty() {
        return write!(f, " = {value}");
    }
    writeln!(f, " {{")?;
    body.lines.iter().try_for_each(|line| writeln!(f, "{indent}  {line}"))?;
    write!(f, "{indent}  yield {value}\n{indent}}}")
}

struct Body<'a> {
    object: &'a dyn Fn(ObjectId) -> String,
    uses: FxHashMap<&'a Expr, usize>,
    names: FxHashMap<&'a Expr, usize>,
    lines: Vec<String>,
}

impl<'a> Body<'a> {
    /// Brackets the text if its operator binds less tightly than `context`.
    fn expr(&mut self, expr: &'a Expr, context: u8) -> String {
        if let Some(name) = self.names.get(expr) {
            return format!("%{name}");
        }
        let (text, binding) = match expr.form() {
            Form::Const(value) => return constant(*value),
            Form::Acc(n, _) => return format!("acc{n}"),
            Form::Index(index) => return format!("index({index})"),
            Form::Load(load) => (self.load(load), u8::MAX),
            Form::Apply(op, operands) => match infix(*op) {
                Some((sign, binding)) => {
                    let (a, b) = (self.expr(&operands[0], binding), self.expr(&operands[1], binding + 1));
                    (format!("{a} {sign} {b}"), binding)
                }
                None => (format!("{op}({})", list(operands.iter().map(|operand| self.expr(operand, 0)))), u8::MAX),
            },
        };
        if self.uses[expr] == 1 {
            return if binding < context { format!("({text})") } else { text };
        }
        let name = self.names.len();
        self.names.insert(expr, name);
        self.lines.push(format!("%{name} = {text}"));
        format!("%{name}")
    }

    fn load(&mut self, load: &'a Load) -> String {
        let mut words = vec![list(&load.access.indices)];
        words.extend(load.guards.iter().map(|guard| format!("if {} in {}", guard.index, guard.extent)));
        if load.fill.bits() != 0 {
            words.push(format!("else {}", load.fill.digits()));
        }
        words.extend(load.lookups.iter().map(|each| format!("with {} in {}", self.expr(&each.value, 0), each.extent)));
        format!("{}[{}]", (self.object)(load.access.object), words.join(" ").trim_start())
    }
}

fn constant(value: Scalar) -> String {
    if matches!(value.ty(), Type::F32 | Type::I64) { value.digits() } else { value.to_string() }
}

fn infix(op: Op) -> Option<(char, u8)> {
    match op {
        Op::Add => Some(('+', 1)),
        Op::Sub => Some(('-', 1)),
        Op::Mul => Some(('*', 2)),
        Op::Div => Some(('/', 2)),
        _ => None,
    }
}
