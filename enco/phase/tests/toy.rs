//! Runs the manager on toy units: a `list` of `number`s, which converts to a `sum`.

use std::fmt;
use std::sync::Mutex;

use coco::spec::{Device, Spec};
use coco::{Error, ErrorKind, Result};
use modelc_phase::{Analysis, Context, Leaf, Manager, Phase, Pipeline, Registry, Statistics, Unit};

#[derive(Debug, Default)]
struct Number(u64, Spec);

#[derive(Debug, Default)]
struct List(Vec<Number>, Spec);

#[derive(Debug)]
struct Sum(u64, Spec);

impl Unit for Number {
    const KIND: &'static str = "number";
    type Inner = Leaf;

    fn spec(&self) -> &Spec {
        &self.1
    }

    fn verify(&self) -> Result<()> {
        if self.0 == 666 { Err(Error::invalid("666 is no number")) } else { Ok(()) }
    }
}

impl Unit for List {
    const KIND: &'static str = "list";
    type Inner = Number;

    fn spec(&self) -> &Spec {
        &self.1
    }

    fn verify(&self) -> Result<()> {
        self.0.iter().try_for_each(Number::verify)
    }

    fn inner(&mut self) -> &mut [Number] {
        &mut self.0
    }
}

impl Unit for Sum {
    const KIND: &'static str = "sum";
    type Inner = Leaf;

    fn spec(&self) -> &Spec {
        &self.1
    }

    fn verify(&self) -> Result<()> {
        Ok(())
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Number::to_string).collect::<Vec<_>>().join(" "))
    }
}

impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "= {}", self.0)
    }
}

struct IsEven(bool);

impl Analysis for IsEven {
    type Unit = Number;

    fn compute(number: &Number, cx: &mut Context) -> Result<Self> {
        cx.count("parities", 1);
        Ok(Self(number.0.is_multiple_of(2)))
    }
}

struct Total(u64);

impl Analysis for Total {
    type Unit = List;

    fn compute(list: &List, cx: &mut Context) -> Result<Self> {
        cx.count("totals", 1);
        Ok(Self(list.0.iter().map(|number| number.0).sum()))
    }
}

fn halve(number: &mut Number, cx: &mut Context) -> Result<bool> {
    let even = cx.analysis::<IsEven>(number)?.0;
    number.0 >>= u32::from(even);
    cx.count("halved", even);
    Ok(even)
}

fn add(number: &mut Number, cx: &mut Context) -> Result<bool> {
    number.0 += cx.option::<u64>("n")? * if cx.argument("twice")? { 2 } else { cx.argument("times")? };
    Ok(true)
}

/// Lowers a number by one, once in its life.
struct Once(bool);

impl Phase for Once {
    type Unit = Number;

    fn start(&mut self, number: &mut Number, _: &mut Context) -> Result<bool> {
        let works = !std::mem::replace(&mut self.0, true) && number.0 > 0;
        number.0 -= u64::from(works);
        Ok(works)
    }
}

fn registry() -> Registry {
    let mut registry = Registry::new();
    let mut toy = registry.plugin("toy");
    toy.argument("twice", false, "Adds twice");
    toy.argument("times", 1_u64, "Adds so many times");
    toy.phase("halve", "Halves an even number", halve);
    toy.phase("add", "Adds", add).option("n", 1_u64, "How much");
    toy.stateful("once", "Subtracts one", || Once(false));
    toy.phase("width", "Takes the vector width", |number: &mut Number, cx| {
        number.0 = cx.spec().vector_bits().into();
        Ok(true)
    });
    toy.phase("crash", "Panics", |number: &mut Number, _| panic!("cannot bear {number}"));
    toy.phase("reverse", "Reverses", |list: &mut List, _| {
        list.0.reverse();
        Ok(true)
    });
    toy.phase("total", "Counts the total", |list: &mut List, cx| {
        let total = cx.analysis::<Total>(list)?.0;
        cx.count("total", total);
        Ok(false)
    });
    toy.conversion("emit-cpu", "Sums", |list: &List, cx| Ok(Sum(cx.analysis::<Total>(list)?.0, list.1.clone())));
    toy.phase("square", "Squares", |sum: &mut Sum, _| {
        sum.0 *= sum.0;
        Ok(true)
    });
    toy.redirect("emit", "By device", |spec| Some(if spec.device() == Device::Cpu { "emit-cpu" } else { "emit-gpu" }));
    toy.redirect("plus", "The old name", |_| Some("add"));
    toy.redirect("add-if-wide", "By width", |spec| (spec.vector_bits() > 128).then_some("plus"));
    toy.redirect("circle", "Never ends", |_| Some("circle"));
    registry
}

fn list(numbers: impl IntoIterator<Item = u64>) -> List {
    List(numbers.into_iter().map(|n| Number(n, Spec::default())).collect(), Spec::default())
}

fn spec(entries: &str) -> Spec {
    format!("dl_spec<{entries}>").parse().unwrap()
}

fn manager<'a>(registry: &'a Registry, pipeline: &str) -> Manager<'a> {
    Manager::new(registry, pipeline.parse().unwrap())
}

#[track_caller]
fn check(pipeline: &str, mut list: List, expected: &str) -> Statistics {
    let statistics = registry().run(pipeline, &mut list).unwrap();
    assert_eq!(list.to_string(), expected);
    statistics
}

#[track_caller]
fn fails<T>(result: Result<T>, kind: ErrorKind, expected: &str) {
    let error = result.err().expect("an error");
    assert!(error.kind == kind && error.message.contains(expected), "{error:?}");
}

#[test]
fn pipelines_print_and_parse_back() {
    for text in ["", "a", "a()", "module(func(fixpoint{max=3}(a,b)),fuse{depth=4,x=y}),emit,world(kernel(c))"] {
        assert_eq!(text.parse::<Pipeline>().unwrap().to_string(), text);
    }
    assert_eq!(" a (\n b { on } , c{} ) \n".parse::<Pipeline>().unwrap().to_string(), "a(b{on=true},c)");
}

#[test]
fn bad_text_says_where() {
    for (text, expected) in [
        ("a(b", "`,` or `)` at character 4, but has the end"),
        ("a,,b", "the name of a phase at character 3"),
        ("é)", "`,` or the end at character 2"),
        ("a{n=}", "a value at character 5"),
        ("a{n=1", "`,` or `}`"),
        (&"a(".repeat(100_000), "nests more than"),
    ] {
        fails(text.parse::<Pipeline>(), ErrorKind::Usage, expected);
    }
}

#[test]
fn wrong_names_and_kinds_say_what_exists() {
    for (pipeline, expected) in [
        ("list(nope)", "no phase `nope`; the phases are add-if-wide, circle, emit, plus, add, crash"),
        ("list(halve)", "`halve` runs on a number, but the pipeline gives it a list"),
        ("list(number(reverse))", "`reverse` runs on a list, but the pipeline gives it a number"),
        ("number(halve)", "cannot stand at the top; the groups there are list, fixpoint"),
        ("list(number(list()))", "cannot stand in `number(…)`; the groups there are fixpoint"),
        ("list(number(add{m=1}))", "phase `add` has no option `m`; it takes n"),
        ("list(number(plus{n=-1}))", "option `n` of phase `plus` cannot be `-1`"),
        ("list{n=1}()", "`list` has no option `n`; it takes none"),
        ("fixpoint{max=0}()", "cannot be `0`"),
        ("list(emit)", "belongs outside all brackets"),
        ("sum(square)", "needs a sum where it has a list: `emit` is missing"),
        ("emit,reverse", "`reverse` runs on a list, but the pipeline gives it a sum"),
    ] {
        // The list is empty, so nothing depends on a phase being reached.
        fails(registry().run(pipeline, &mut list([])), ErrorKind::Usage, expected);
    }
}

#[test]
fn phases_read_options_and_arguments() {
    check("list(number(add,add{n=10}),reverse)", list([1, 2]), "13 12");
    let registry = registry();
    let adding = || manager(&registry, "add{n=10}");
    for (argument, expected) in [("toy:twice", 20), ("toy:times=7", 70), ("toy:twice=false", 10)] {
        let mut number = Number::default();
        adding().argument(argument).unwrap().run(&mut number).unwrap();
        assert_eq!(number.0, expected);
    }
    fails(adding().argument("twice"), ErrorKind::Usage, "the plugins are toy");
    fails(adding().argument("boy:twice"), ErrorKind::Usage, "the plugins are toy");
    fails(adding().argument("toy:thrice"), ErrorKind::Usage, "no argument `thrice`; it takes twice, times");
    fails(adding().argument("toy:times=x"), ErrorKind::Usage, "cannot be `x`");
}

#[test]
fn fixed_points_recreate_their_phases_until_they_settle() {
    let statistics = check("list(number(fixpoint(halve)))", list([8, 12, 5]), "1 3 5");
    assert_eq!(statistics.counter("halved"), Some(5));
    assert_eq!(statistics.timings().map(|(phase, timing)| (phase, timing.runs)).collect::<Vec<_>>(), [("halve", 8)]);
    check("list(fixpoint(number(once)))", list([3, 9]), "0 0");
    let endless = registry().run("list(fixpoint{max=5}(total,reverse,number(add)))", &mut list([1]));
    fails(endless, ErrorKind::Bug, "after 5 rounds; never settled: add, reverse");
}

#[test]
fn specs_combine_inwards_and_steer_redirections() {
    let mixed = || {
        let narrow = Number(0, spec(r#""modelc.vector_bits" = 128"#));
        List(vec![Number::default(), narrow], spec(r#""modelc.vector_bits" = 512, "dlti.endianness" = "little""#))
    };
    check("list(number(width))", mixed(), "512 128");
    check("list(number(add-if-wide{n=3}))", mixed(), "3 0");
    let mut clashing = mixed();
    clashing.0[0].1 = spec(r#""dlti.endianness" = "big""#);
    fails(registry().run("list(number(width))", &mut clashing), ErrorKind::Usage, "dlti.endianness");
    let mut gpu = List(Vec::new(), spec(r#""modelc.device" = "cuda""#));
    fails(registry().run("emit", &mut gpu), ErrorKind::Unsupported, "`emit` stands for `emit-gpu`");
    fails(registry().run("circle", &mut list([])), ErrorKind::Bug, "in a circle");
}

#[test]
fn analyses_last_until_their_unit_changes() {
    let computed = |pipeline, expected| {
        let statistics = check(pipeline, list([2, 3]), expected);
        ["parities", "totals"].map(|name| statistics.counter(name).unwrap_or(0))
    };
    assert_eq!(computed("list(total,total)", "2 3"), [0, 1]);
    // Only the 2 changes, so only it is analysed again; a change inside also drops the list's analysis, once.
    assert_eq!(computed("list(total,number(halve),total,number(halve),total,number(halve))", "1 3"), [3, 2]);
    assert_eq!(computed("list(number(fixpoint(halve)),reverse,number(halve))", "3 1"), [5, 0]);
}

#[test]
fn a_conversion_hands_on_a_unit_of_another_kind() {
    let registry = registry();
    let whole = manager(&registry, "list(number(add)),emit,sum(square)");
    assert_eq!(whole.convert::<List, Sum>(list([1, 2])).unwrap().0.0, 25);
    assert_eq!(whole.convert::<List, List>(list([1, 2])).unwrap().0.to_string(), "2 3");
    fails(manager(&registry, "list()").convert::<List, Sum>(list([])), ErrorKind::Usage, "`emit` is missing");
}

#[test]
fn parallel_runs_give_the_same_results_counters_and_error() {
    let run = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let mut numbers = list(1..=512);
        let statistics = pool.install(|| registry().run("list(number(fixpoint(halve)))", &mut numbers)).unwrap();
        assert_eq!(statistics.counter("halved"), Some(511));
        let crash = pool.install(|| registry().run("list(number(crash))", &mut list(7..12)));
        fails(crash, ErrorKind::Bug, "in pass `crash`: cannot bear 7");
        numbers.to_string()
    };
    assert_eq!(run(1), run(4));
}

#[test]
fn the_verifier_blames_the_phase() {
    let registry = registry();
    fails(registry.run("list(number(add,add))", &mut list([665])), ErrorKind::Bug, "after pass `add`: 666 is no");
    fails(registry.run("", &mut list([666])), ErrorKind::Bug, "before the first phase");
    manager(&registry, "list(number(add,add))").run(&mut list([665])).unwrap();
}

#[test]
fn dumps_and_progress_are_reported_in_order() {
    let (registry, dumps, steps) = (registry(), Mutex::new(String::new()), Mutex::new(Vec::new()));
    manager(&registry, "list(number(halve,plus),reverse),emit")
        .print_after(&["add".into(), "emit".into()], |dump| dumps.lock().unwrap().push_str(dump))
        .on_progress(|at| steps.lock().unwrap().push(format!("{} {}/{}", at.phase, at.position, at.total)))
        .convert::<List, Sum>(list([4, 7]))
        .unwrap();
    assert_eq!(*dumps.lock().unwrap(), "// after add\n3\n// after add\n8\n// after emit-cpu\n= 11\n");
    assert_eq!(*steps.lock().unwrap(), ["halve 0/4", "add 1/4", "halve 0/4", "add 1/4", "reverse 2/4", "emit-cpu 3/4"]);
    let absent = manager(&registry, "reverse").print_after(&["add".into()], |_| {}).run(&mut list([]));
    fails(absent, ErrorKind::Usage, "the pipeline's phases are reverse");
}

#[test]
fn a_counter_of_zero_is_printed() {
    let printed = check("list(number(halve))", list([3]), "3").to_string();
    assert!(printed.lines().any(|line| line.split_whitespace().eq(["halved", "0", "halve"])), "{printed}");
}
